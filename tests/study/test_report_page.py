"""The page in a real browser, and the figures' files."""

import contextlib
import shutil
import subprocess
from pathlib import Path
from types import SimpleNamespace

import matplotlib.image
import matplotlib.text
import pandas as pd
import pytest
from playwright.sync_api import sync_playwright

from rlexp.study.report import static
from tests.study.reporting import plotted, program, report
from tests.study.synthetic import write_run, write_seeds

# Each means something to HTML, Plotly, Matplotlib or a spreadsheet.
MARKUP = "</script><b>x</b>&amp;%{y}"
FORMULA = "=1+1"
MATHEMATICS = r"_$\oops{$é"
ENV = "<i>$Mine$</i>-v0"
METRIC, TITLE = "<b>half</b> of it", "<i>Costs</i>, in $ & ${more}"
_NO_NETWORK = ["--disable-gpu", "--disable-quic", "--host-resolver-rules=MAP * ~NOTFOUND"]


@pytest.fixture(scope="module")
def written(tmp_path_factory):
    """One report, with the texts of each figure that Matplotlib drew, less the spaces and breaks in them."""
    root, texts, draw = tmp_path_factory.mktemp("report"), {}, static.draw

    def noting(figure):
        drawing = draw(figure)
        texts[figure.name] = {"".join(text.get_text().split()) for text in drawing.findobj(matplotlib.text.Text)}
        return drawing

    with contextlib.chdir(root), pytest.MonkeyPatch.context() as patch:
        for index, (name, gamma) in enumerate([(MARKUP, 0.5), (FORMULA, 0.5), (FORMULA, 0.9), (MATHEMATICS, 0.5)]):
            scores = [400 - 100 * index + offset for offset in (-90, -10, 10, 30)]
            changes = {"typed": {"algo.gamma": gamma}, "untyped": {"algo.name": name}}
            for run in write_seeds(f"runs/{index}", scores, env=ENV, **changes):
                path = run / "progress.csv"
                path.write_text(path.read_text().replace("rollout/ep_rew_mean", METRIC))
        write_run("runs/<u>", None, seed=9, env=ENV, status="failed", error="<img src=x>\x1b[31m")
        patch.setattr(static, "draw", noting)
        rows = report("threshold=150", f"title={TITLE}")
    return SimpleNamespace(folder=root / "runs", rows=rows, texts=texts)


@pytest.fixture(scope="module")
def page(written):
    """With every plot drawn. `page.trouble` has its errors and whatever else it tried to load."""
    chromium = program("chromium", "chromium-browser", "google-chrome")
    alone = Path(shutil.copy(written.folder / "report.html", written.folder.parent)).as_uri()
    with (
        sync_playwright() as playwright,
        playwright.chromium.launch(executable_path=chromium, args=_NO_NETWORK) as browser,
    ):
        page = browser.new_page(offline=True)
        page.set_default_timeout(120_000)
        page.trouble = []
        page.on("pageerror", lambda error: page.trouble.append(error))
        page.on("console", lambda message: message.type == "error" and page.trouble.append(message.text))
        page.on("request", lambda request: request.url == alone or page.trouble.append(request.url))
        page.goto(alone)
        for plot in page.locator(".plot").all():
            plot.scroll_into_view_if_needed()
            plot.locator(".point, .js-line").first.wait_for(state="attached")
        yield page


def test_the_page_draws_everything_offline(page):
    sections = page.locator("section").evaluate_all("sections => sections.map(section => section.id)")
    assert sections == ["scores", "curves_steps", "curves_time", "profile", "parameters", "explore"]
    assert page.locator(".results tbody td:nth-child(4)").all_inner_texts() == ["400.0", "300.0", "200.0", "100.0"]
    for section, end in (("curves_steps", 1000), ("curves_time", 10)):
        lines = page.locator(f"#{section} .plot").evaluate("plot => plot.data.filter(trace => trace.mode == 'lines')")
        assert [(line["x"][-1], line["y"][-1]) for line in lines] == [(end, 400), (end, 300), (end, 200), (end, 100)]
    assert page.trouble == []


def test_names_stay_text_on_the_page(page):
    names = [f"{MARKUP} gamma=0.5", f"{FORMULA} gamma=0.5", f"{FORMULA} gamma=0.9", f"{MATHEMATICS} gamma=0.5"]
    for selector in (".results .name", "#scores .ytick", "#curves_steps .legendtext"):
        assert page.locator(selector).all_text_contents() == names
    text = page.inner_text("main")
    assert page.inner_text("h1") == page.title() == TITLE
    assert ENV in text and "runs/<u>" in text and "<img src=x>?[31m" in text
    assert page.locator("main :is(b, i, u, img)").count() == 0


def test_a_curve_can_be_hovered_over_and_hidden(page):
    plot = page.locator("#curves_steps .plot")
    plot.scroll_into_view_if_needed()
    line = plot.locator(".scatterlayer .js-line").first.bounding_box()
    page.mouse.move(line["x"] + line["width"] - 4, line["y"] + 2, steps=2)
    label = plot.locator(".hovertext").text_content()
    assert MARKUP in label and "IQM 400 [" in label
    plot.locator(".legendtoggle").first.click()
    plot.locator(".scatterlayer .js-line").nth(3).wait_for(state="detached")
    assert plot.locator(".scatterlayer .js-line").count() == 3


def test_any_metric_can_be_picked_and_smoothed(page):
    def shows(expected):
        lines = "document.querySelector('.explored').data.filter(trace => trace.mode == 'lines')"
        page.wait_for_function(f"() => Math.abs({lines}[0].y.at(-1) - {expected[-1]}) < 0.01")
        assert page.evaluate(f"{lines}[0].y") == pytest.approx(list(expected), rel=1e-5)

    climb = pd.Series(range(40, 401, 40))
    shows(list(climb))
    assert page.locator("#explore [name=metric] option").all_text_contents() == [METRIC, "eval/mean_reward"]
    page.select_option("#explore [name=metric]", METRIC)
    shows(list(climb / 2))
    page.fill("#explore [name=smooth]", "0.6")
    shows(list((climb / 2).ewm(alpha=0.4).mean()))
    assert (page.text_content(".explored .ytitle"), page.inner_text("#explore output")) == (METRIC, "0.60")
    assert page.locator(".explored .legendtext").first.text_content() == f"{MARKUP} gamma=0.5"
    assert page.trouble == []


def test_a_colour_means_the_same_in_every_figure(page):
    traces = "plots => plots.flatMap(plot => plot.data).filter(trace => trace.line).map(t => [t.line.color, t.name])"
    meanings = {(colour, name.split()[0]) for colour, name in page.locator(".plot, .explored").evaluate_all(traces)}
    assert len(meanings) == len(dict(meanings)) == 4


def test_a_pdf_is_as_wide_as_a_column_and_its_text_is_text(written):
    path = written.folder / "report_figures" / "curves_steps.pdf"
    assert b"/MediaBox [ 0 0 234 " in path.read_bytes() and b"/Type3" not in path.read_bytes()
    text = subprocess.run([program("pdftotext"), path, "-"], capture_output=True, encoding="utf-8").stdout
    assert "environment steps" in text and f"{FORMULA} gamma=0.9" in text


def test_each_figure_is_a_pdf_and_a_png_with_names_as_text(written):
    assert set(written.texts) == {"scores", "curves_steps", "curves_time", "profile", "parameters"}
    for name in written.texts:
        path = written.folder / "report_figures" / name
        assert path.with_suffix(".pdf").read_bytes().startswith(b"%PDF")
        pixels = (matplotlib.image.imread(path.with_suffix(".png"))[..., :3] * 255).round()
        assert (pixels == (0x00, 0x72, 0xB2)).all(axis=-1).sum() > 100  # the first group's colour
    for name in ("scores", "curves_steps"):
        for text in (TITLE, f"{MARKUP} gamma=0.5", f"{MATHEMATICS} gamma=0.5"):
            assert "".join(text.split()) in written.texts[name]


def test_a_spreadsheet_would_not_run_a_name(written):
    names = [group.partition(" ")[0] for _, group in written.rows]
    assert names == [MARKUP, f"'{FORMULA}", f"'{FORMULA}", MATHEMATICS]
    assert (written.folder / "report.csv").read_bytes().startswith(b"\xef\xbb\xbf")
    assert plotted("curves_steps", f"'{FORMULA} gamma=0.9", folder=written.folder)[-1] == 200
