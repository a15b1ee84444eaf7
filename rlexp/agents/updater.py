"""Running a learner's update on an engine: batch, noise and scheduled values in, new state out."""

import logging
import math
from collections import Counter
from collections.abc import Callable, Iterable, Mapping
from functools import partial
from itertools import groupby, islice, product
from typing import Any, NamedTuple

import numpy as np
import torch

from rlexp.agents.diagnostics import Diagnostics
from rlexp.agents.metric_sums import MetricSums
from rlexp.buffers import PrioritizedReplay, Source
from rlexp.buffers.table import Draws, samples_row_by_row
from rlexp.core.arrays import namespace
from rlexp.core.errors import RequestError, RunError
from rlexp.core.progress import Progress
from rlexp.core.schedules import Constant
from rlexp.core.state import Saved, Stateful, Tree
from rlexp.core.streams import Noise
from rlexp.core.transitions import Batch
from rlexp.engines import Engine, Program, Tensors
from rlexp.engines.interleaving import Turns
from rlexp.engines.program import EagerProgram, Picked
from rlexp.learners import Learner, Network, State, Update
from rlexp.learners.weights import load_parts, save_parts

log = logging.getLogger(__name__)

_HALTED = "updater.halted"
_BATCH = "batch."
_STAGED_BYTES = 1 << 20  # the inputs of the updates in one call, which should still be in the cache when they are read


class _Prepared(NamedTuple):
    program: Program
    noise: list[tuple[str, Noise]]
    most_in_a_call: int


class Updater(Stateful):
    saved = Saved(calls="calls", rng="_rng", ledger="_metric_sums", diagnostics="_diagnostics")
    newer = ("diagnostics",)

    def __init__(
        self, learner: Learner, engine: Engine, progress: Progress, rng: np.random.Generator, batch_type: type[Batch]
    ) -> None:
        self.learner, self._engine, self._progress, self._rng = learner, engine, progress, rng
        self._batch_type = batch_type
        self._buffers = [
            key for part in learner.parts.values() if isinstance(part, Network) for key in part.buffer_keys
        ]
        engine.roots += filter(None, [learner, learner.motivation])
        self._state = learner.initial_state(engine.device)
        self._metric_sums = MetricSums(self._state, engine.device)
        self.diagnose(norms=False, histograms=False)
        self._programs: dict[tuple[str, int], _Prepared] = {}
        self.calls = 0
        self._warned: set[str] = set()
        self.rows_per_draw = 1  # more if a draw picks a sequence
        self.extra_inputs: Callable[[], Mapping[str, Any]] = dict
        self.preprocess: Callable[[Tensors, Tensors], Tensors] = lambda columns, inputs: columns

    @property
    def state(self) -> State:
        """As it is after every update so far, some of which may have been waiting for a GPU."""
        self._engine.settle()
        return self._state

    def diagnose(self, norms: bool, histograms: bool) -> None:
        """Before any phase is prepared."""
        self._diagnostics = Diagnostics(self.learner.networks, self._state, norms, histograms)

    def prepare(self, phase: str, source: Source, draws: Draws) -> None:
        """Capture `phase` for batches like the one that `draws` picks from `source`."""
        size, noise = _size(draws), dict(self.learner.noise(_size(draws) * self.rows_per_draw))
        if self.learner.motivation is not None:
            noise |= self.learner.motivation.noise(size * self.rows_per_draw)
        inputs = {_BATCH + name: np.array(value) for name, value in self._fed(source, draws).items()}
        inputs |= {name: np.zeros((), np.float32) for name in self.learner.schedules}
        inputs |= {name: kind.zeros() for name, kind in noise.items()}
        inputs |= {name: np.array(value, np.float32) for name, value in self.extra_inputs().items()}
        inputs["environment_steps"] = np.zeros(())

        # A trial shows which metrics there are, and raises a learner's own errors plainly.
        trials: list[Update] = []

        def attempt(state: Tensors, inputs: Tensors) -> tuple[Tensors, Tensors]:
            trials.append(self._learn(phase, source, state, inputs)[0])
            return {}, {}

        try:
            rehearsal = self._engine.rehearse(attempt, self.state, inputs)
        except ValueError as error:
            if size > 1 or "more than 1 value per channel" not in str(error):
                raise
            raise RequestError(
                "Batch normalisation needs two rows, and a minibatch here has one. "
                "Choose an algo.batch_size above 1. On-policy, it must also leave no single row of a rollout over."
            ) from error
        self._refuse_own_weights(rehearsal.lasting)
        trial = trials[-1]
        self._metric_sums.open(phase, trial.metrics)
        if trial.halt is not None:
            self.state.setdefault(_HALTED, torch.zeros((), dtype=torch.bool, device=self._engine.device))
        prioritised = isinstance(source, PrioritizedReplay)
        if prioritised and trial.errors is None:
            raise self.learner.refusal("gives no error for each row", "Use buffer=uniform.")

        function = partial(self._update, phase, source)
        if self.learner.host_only:
            program: Program = EagerProgram(function, self.state, inputs, self._engine.device)
        else:
            written = source.written_by_updates if isinstance(source, PrioritizedReplay) else []
            label = "the update" if self.learner.phases == (phase,) else f"the update ({phase})"
            sections = self._metric_sums.sections()
            for part in self.learner.parts.values():
                sections |= part.sections()
            program = self._engine.compile(label, function, self.state, inputs, written, sections=sections)
        # Prioritised replay on the host is not row by row: each of its draws needs the errors of the update before.
        together = source.device is not None or samples_row_by_row(source)
        changing = sum(value.nbytes for name, value in inputs.items() if name.startswith(_BATCH) or name in noise)
        most = max(1, _STAGED_BYTES // changing) if together else 1
        self._programs[phase, size] = _Prepared(program, list(noise.items()), most)

    def _refuse_own_weights(self, read: list[tuple[torch.Tensor, str]]) -> None:
        for (tensor, line), (name, network) in product(read, self.learner.networks.items()):
            if layer := network.name_of_own(tensor):
                raise self.learner.refusal(
                    f"reads {name}.module's own {layer} at {line}, but the weights that are trained are in the state",
                    f"Call self.{name}.train(state, …), or take them by name from self.{name}.views(state).",
                )

    def run(self, phase: str, source: Source, draws: Draws) -> None:
        program, noise, _ = self._programs[phase, _size(draws)]
        inputs, fed = program.inputs, self._fed(source, draws)
        for name, value in fed.items():
            inputs[_BATCH + name][...] = value
        for name, kind in noise:
            kind.draw(self._rng, inputs[name])
        self._fill_shared(inputs)
        outputs = program.run()
        if outputs:
            assert isinstance(source, PrioritizedReplay)
            source.reprioritise(fed["index"], outputs["errors"])
        self.calls += 1

    def run_many(self, phase: str, source: Source, batches: Iterable[Draws]) -> None:
        """The same as a `run` for each of `batches`, bit for bit, in as few calls of the engine as there can be."""
        for size, alike in groupby(batches, _size):
            prepared = self._programs[phase, size]
            while some := list(islice(alike, prepared.most_in_a_call)):
                if len(some) == 1:
                    self.run(phase, source, some[0])
                else:
                    self._repeat(prepared, source, some)

    def _repeat(self, prepared: _Prepared, source: Source, batches: list[Draws]) -> None:
        inputs, count = prepared.program.inputs, len(batches)
        join: Callable[..., np.ndarray] = np.concatenate if source.device is None else np.stack
        joined = {name: join([draws[name] for draws in batches]) for name in batches[0]}
        rows = {}
        for name, values in self._fed(source, joined).items():
            one = inputs[_BATCH + name]
            rows[_BATCH + name] = np.ascontiguousarray(values, one.dtype).reshape(count, *one.shape)
        self._fill_shared(inputs)
        prepared.program.scan(count, rows | self._noise(prepared, count), {})(0, count)
        self.calls += count

    def plan(
        self,
        phases: list[str],
        columns: Mapping[str, np.ndarray],
        index: np.ndarray,
        times: np.ndarray,
        steps: np.ndarray,
    ) -> list[Turns]:
        """The updates after several rollouts, which end at `times` with `steps` taken.

        `index` is (rollouts, updates of each, rows of `columns`), and `phases` has the phase of every update.
        """
        rollouts, each, size = index.shape
        rows = self._noise(self._programs[phases[0], size], len(phases))
        shared = {"environment_steps": steps.astype(float)}
        for name, schedule in self.learner.schedules.items():
            counts = steps[: 1 if isinstance(schedule, Constant) else None].tolist()
            values = np.array([schedule(self._progress.remaining_at(n)) for n in counts], np.float32)
            shared[name] = np.broadcast_to(values, rollouts)
        rows |= {name: values.repeat(each) for name, values in shared.items()}
        index, times = index.reshape(-1, size), (times[:, None] + np.linspace(0.5, 0.9, each)).ravel()
        turns, kinds = [], dict.fromkeys(phases)
        for phase in kinds:
            own: Any = slice(None) if len(kinds) == 1 else np.array(phases) == phase
            program, picks = self._programs[phase, size].program, index[own]
            batch = {_BATCH + name: Picked(column, picks) for name, column in columns.items()}
            scan = program.scan(len(picks), batch | {name: values[own] for name, values in rows.items()}, {})
            turns.append(Turns(scan, times[own]))
        self.calls += len(phases)
        return turns

    def _noise(self, prepared: _Prepared, count: int) -> dict[str, np.ndarray]:
        rows = {name: np.empty((count, *kind.shape), np.float32) for name, kind in prepared.noise}
        for row in range(count if rows else 0):  # in the order in which single runs draw
            for name, kind in prepared.noise:
                kind.draw(self._rng, rows[name][row, ...])
        return rows

    def _fill_shared(self, inputs: dict[str, np.ndarray]) -> None:
        """The inputs that are the same for all the updates between two environment steps."""
        remaining = self._progress.remaining
        for name, schedule in self.learner.schedules.items():
            inputs[name][...] = schedule(remaining)
        for name, value in self.extra_inputs().items():
            inputs[name][...] = value
        inputs["environment_steps"][...] = self._progress.steps

    def _fed(self, source: Source, draws: Draws) -> Mapping[str, Any]:
        """What the host sends: the batch itself, or only the draws if the rows are on the device already."""
        return source.sample(draws) if source.device is None else draws

    def _learn(self, phase: str, source: Source, state: State, inputs: Tensors) -> tuple[Update, State, Any]:
        columns = {name.removeprefix(_BATCH): value for name, value in inputs.items() if name.startswith(_BATCH)}
        columns = columns if source.device is None else source.sample(columns)
        index = columns.pop("index", None)
        batch = self._batch_type.from_columns(self.preprocess(columns, state | inputs))
        before = state | {name: state[name].detach().requires_grad_() for name in self.learner.networks}
        before |= {key: state[key].clone() for key in self._buffers}  # modules change them in place
        before |= self._diagnostics.requests(state)
        learner = self.learner
        update = learner.update if learner.motivation is None else partial(learner.motivation.update, learner)
        with torch.enable_grad():
            return update(dict(before), batch, inputs, phase), before, index

    def _update(self, phase: str, source: Source, state: Tensors, inputs: Tensors) -> tuple[Tensors, Tensors]:
        update, before, index = self._learn(phase, source, state, inputs)
        changed = {
            name: x.detach() for name, x in update.state.items() if x is not before[name] or name in self._buffers
        }
        changed = self._diagnostics.enter(state, changed)
        skipped = halted = None
        if update.halt is not None:
            skipped = state[_HALTED]
            halted = skipped | update.halt
            changed = {name: torch.where(halted, state[name], value) for name, value in changed.items()}
            changed[_HALTED] = halted
        changed |= self._metric_sums.enter(state, phase, update.metrics, inputs["environment_steps"], skipped, halted)
        if isinstance(source, PrioritizedReplay) and update.errors is not None:
            errors = update.errors.detach()
            if self.rows_per_draw > 1:  # a sequence's priority, as in R2D2 (Kapturowski et al., 2019)
                sizes = errors.abs().view(-1, self.rows_per_draw)
                errors = 0.9 * sizes.amax(1) + 0.1 * sizes.mean(1)
            if source.device is None:
                return changed, {"errors": errors}
            source.reprioritise(index, errors)
        return changed, {}

    @property
    def can_halt(self) -> bool:
        return _HALTED in self._state

    @property
    def halted(self) -> bool:
        return self.can_halt and bool(self.state[_HALTED])

    def clear_halt(self) -> None:
        if self.can_halt:
            self.state[_HALTED].zero_()

    def restart_exploration(self) -> None:
        for name in self.learner.exploration_parts:
            for key, value in self.learner.parts[name].initial_state().items():
                self.state[key].copy_(value)

    def counters(self) -> dict[str, int]:
        counts: Counter[str] = Counter()
        for phase, applied in self._metric_sums.applied().items():
            counts[self.learner.counter(phase)] += applied
        return dict(counts)

    def metrics(self) -> dict[str, float]:
        """Means since the last call, and the present values of schedules and counters."""
        values = self._metric_sums.take_means()
        edits = {edit for network in self.learner.networks.values() for edit in network.ignored_edits(self._state)}
        warnings = {f"{edit}." for edit in edits} | set(self.learner.warnings(values))
        for warning in sorted(warnings - self._warned):
            log.warning(warning)
        self._warned |= warnings
        with torch.no_grad():
            values |= {name: value.item() for name, value in self.learner.report(self.state).items()}
        values |= self._diagnostics.take_norms()
        values |= {name: schedule(self._progress.remaining) for name, schedule in self.learner.schedules.items()}
        return {f"train/{name}": value for name, value in (values | self.counters()).items()}

    def layers(self) -> dict[str, np.ndarray]:
        """For histograms. It comes before `metrics`, which forgets the gradients."""
        self._engine.settle()
        return self._diagnostics.layers()

    def require_finite(self) -> None:
        remedy = "Lower algo.learning_rate, set algo.max_grad_norm, or scale the rewards and observations."
        if (step := self._metric_sums.first_bad_step()) is not None:
            bad = {
                name for sums in self._metric_sums.sums().values() for name, x in sums.items() if not math.isfinite(x)
            }
            raise RunError(f"The loss became NaN or infinite at step {step:,} ({', '.join(sorted(bad))}). {remedy}")
        for name, part in self.learner.parts.items():
            if not all(_is_finite(self.state[key]) for key in part.keys):
                raise RunError(f"The loss drove {name} to NaN or infinity by step {self._progress.steps:,}. {remedy}")

    def state_dict(self) -> Tree:
        return super().state_dict() | {"parts": save_parts(self.learner.parts, self.state)}

    def load_state_dict(self, state: Tree) -> None:
        super().load_state_dict(state)
        load_parts(self.learner.parts, self.state, state["parts"])


def _size(draws: Draws) -> int:
    return len(next(iter(draws.values())))


def _is_finite(tensor: torch.Tensor) -> bool:
    """On a CPU NumPy does it, since PyTorch's threads would spin for each other on cores that are shared."""
    values = tensor.numpy() if tensor.device.type == "cpu" else tensor
    return bool(namespace(values).isfinite(values).all())
