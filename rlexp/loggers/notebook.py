"""A progress bar in a notebook's cell. It is plain HTML, so that it needs no widgets."""

import html


class NotebookBar:
    def __init__(self, total: int) -> None:
        from IPython.display import display

        self._handle = display(_bundle(0, total, ""), raw=True, display_id=True)

    def show(self, done: int, total: int, text: str) -> None:
        self._handle.update(_bundle(done, total, text), raw=True)

    def close(self) -> None:
        """Its last speed and time left would soon be untrue."""
        self._handle.update({"text/html": "", "text/plain": ""}, raw=True)


def _bundle(done: int, total: int, text: str) -> dict[str, str]:
    bar = f'<progress value="{done}" max="{max(total, 1)}" style="vertical-align: middle"></progress>'
    return {"text/html": f"{bar} <code>{html.escape(text)}</code>", "text/plain": text}
