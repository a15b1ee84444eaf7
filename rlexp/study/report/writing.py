"""Writing a comparison's page, table and figures."""

from rlexp.study.report import panels, tables
from rlexp.study.report.comparison import Comparison
from rlexp.study.report.destination import Destination
from rlexp.study.report.page import page
from rlexp.study.report.static import save_figure


def write_report(comparison: Comparison, cautions: list[str], destination: Destination) -> None:
    with destination.staged() as draft:
        overall, by_env = panels.overall_figures(comparison), panels.environment_figures(comparison)
        draft.page.write_text(page(comparison, cautions, overall, by_env), encoding="utf-8", newline="")
        table = tables.csv_text(comparison)
        # Without a byte-order mark, Excel garbles accents.
        draft.table.write_text(table, encoding="utf-8" if table.isascii() else "utf-8-sig", newline="")
        for figure in [*overall, *by_env]:
            save_figure(figure, draft.figures)
