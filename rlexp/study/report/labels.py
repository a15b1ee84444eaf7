"""The user's own names for groups and tasks, and each group's colour."""

import re
from collections import Counter
from collections.abc import Mapping, Sequence
from itertools import count

from rlexp.core.errors import RequestError, some, suggest
from rlexp.study.report.groups import Group
from rlexp.study.report.records import Run
from rlexp.study.report.wording import printable


class Labels:
    """A key stands for a whole name, or for some of its words: `ppo: PPO` also makes `PPO gamma=0.9`."""

    def __init__(self, given: Mapping[str, str]) -> None:
        self._given, self._used, self._names = given, set[str](), list[str]()
        keys = "|".join(map(re.escape, sorted(given, key=len, reverse=True)))
        self._keys = re.compile(rf"(?<!\S)(?:{keys or '(?!)'})(?!\S)")

    def _renamed(self, name: str) -> str:
        self._used.update(self._keys.findall(name))
        return printable(self._keys.sub(lambda key: self._given[key[0]], name)).strip() or name

    def rename_tasks(self, runs: Sequence[Run]) -> None:
        names = {}
        for env, spellings in {run.env: run.env_spellings for run in runs}.items():
            # A variant's words may be given alone, or after any spelling of its environment.
            words = env.partition(" ")[2]
            forms = [name for name in spellings if name.endswith(words)]
            whole, in_part = (
                [name for name in forms if fits(name)] for fits in (self._keys.fullmatch, self._keys.match)
            )
            names[env] = self._renamed([*whole, *in_part, env][0])
        self._accept(list(names), list(names.values()), "tasks")
        for run in runs:
            run.env = names[run.env]
            run.env_spellings = (run.env, *run.env_spellings)

    def rename_groups(self, groups: Sequence[Group]) -> None:
        before = [group.label for group in groups]
        for group in groups:
            group.place_in_labels = list(self._given).index(group.label) if group.label in self._given else None
            group.label, group.algorithm = self._renamed(group.label), self._renamed(group.algorithm)
        self._accept(before, [group.label for group in groups], "groups")

    def _accept(self, before: list[str], after: list[str], what: str) -> None:
        self._names += before
        if len(set(after)) < len(set(before)):
            name = Counter(after).most_common(1)[0][0]
            twins = some((old for old, new in zip(before, after, strict=True) if new == name), separator="; ")
            raise RequestError(f"labels gives two {what} the name {name}: {twins}. Name them apart.")

    def require_all_used(self) -> None:
        for key in self._given:
            if key not in self._used:
                raise RequestError(
                    f"labels names {printable(key)}, which is no group or task here.{suggest(key, self._names)} "
                    f"There are: {some(self._names, 20, '; ')}."
                )


def give_colours(groups: Sequence[Group], leaders: int) -> None:
    """By the place in `labels`, or else by name, so that another metric or more seeds change no colour."""
    fixed = {group: group.place_in_labels for group in groups if group.place_in_labels is not None}
    free = (index for index in count() if index not in fixed.values())
    for group in [*sorted(groups[:leaders], key=lambda group: group.label.casefold()), *groups[leaders:]]:
        group.colour = fixed[group] if group in fixed else next(free)
