// The picker. It smooths each run, and then takes the IQM over runs and its bootstrap interval, as smoothing.py and
// statistics.py do for the other figures.
const RESAMPLES = 500;

function unpacked(text) {
  return Array.from(new Float32Array(Uint8Array.from(atob(text), (letter) => letter.charCodeAt(0)).buffer));
}

function smoothed(x, values, weight, spacing) {
  let [sum, total] = [0, 0];
  return values.map((value, i) => {
    const kept = i && weight ** ((x[i] - x[i - 1]) / spacing);
    [sum, total] = [kept * sum + value, kept * total + 1];
    return sum / total;
  });
}

function iqm(scores) {
  const cut = scores.length >> 2;
  const middle = Float64Array.from(scores).sort().subarray(cut, scores.length - cut);
  return middle.reduce((a, b) => a + b) / middle.length;
}

// The same draws each time, so that the band does not flicker under the slider.
function resamples(runs) {
  let state = 1;
  const drawn = () => Math.floor(((state = (state * 48271) % 2147483647) / 2147483647) * runs);
  return Array.from({ length: RESAMPLES }, () => Array.from({ length: runs }, drawn));
}

function traces(series, look, weight, spacing, visible) {
  const [x, flat] = [unpacked(series.x), unpacked(series.runs)];
  const runs = Array.from({ length: flat.length / x.length }, (_, run) =>
    smoothed(x, flat.slice(run * x.length, (run + 1) * x.length), weight, spacing),
  );
  const points = x.map((_, i) => runs.map((run) => run[i]));
  const hovertemplate = "%{fullData.text}<br>IQM %{y:,.4~r}<br>at %{x:,.6~r}<extra></extra>";
  const line = { ...look, visible, x, y: points.map(iqm), mode: x.length > 1 ? "lines" : "markers", hovertemplate };
  if (runs.length < 2) return [line];
  const draws = resamples(runs.length);
  const spread = points.map((scores) => Float64Array.from(draws, (draw) => iqm(draw.map((i) => scores[i]))).sort());
  const end = (fraction) => spread.map((sorted) => sorted[Math.floor(fraction * RESAMPLES)]);
  const outline = { x: [...x, ...[...x].reverse()], y: [...end(0.975), ...end(0.025).reverse()] };
  const fill = { mode: "none", fill: "toself", fillcolor: look.line.color, opacity: 0.14 };
  return [{ ...look, visible, ...outline, ...fill, hoverinfo: "skip", showlegend: false }, line];
}

function explore(section) {
  const { views, groups, start, shown, layout } = JSON.parse(section.querySelector("script").textContent);
  const [plot, slider] = [section.querySelector(".explored"), section.querySelector("input")];
  const asText = (name) => new Option(name).innerHTML; // Plotly reads tags in any text
  const wanted = { ...start };

  function show() {
    let fitting = views;
    for (const select of section.querySelectorAll("select")) {
      const choices = [...new Set(fitting.map((view) => view[select.name]))];
      const chosen = choices.includes(wanted[select.name]) ? wanted[select.name] : choices[0];
      select.replaceChildren(...choices.map((choice) => new Option(choice, choice, false, choice === chosen)));
      select.parentElement.hidden = choices.length < 2 && select.name !== "metric";
      fitting = fitting.filter((view) => view[select.name] === chosen);
    }
    const [view] = fitting;
    section.querySelector("output").value = Number(wanted.smooth).toFixed(2);
    const before = new Map((plot.data ?? []).map((trace) => [trace.legendgroup, trace.visible]));
    const data = view.series.flatMap((series, place) => {
      const look = groups[series.group];
      const visible = before.get(look.legendgroup) ?? (place < shown || "legendonly");
      return traces(series, look, series.smooths ? Number(wanted.smooth) : 0, view.spacing, visible);
    });
    const fresh = structuredClone({ ...layout, uirevision: views.indexOf(view) + 1 });
    [fresh.xaxis.title.text, fresh.yaxis.title.text] = [view.axis, asText(view.metric)];
    Plotly.react(plot, data, fresh, options);
  }

  slider.value = start.smooth;
  let due = false;
  section.addEventListener("input", ({ target }) => {
    wanted[target.name] = target.value;
    if (!due) requestAnimationFrame(() => ((due = false), show()));
    due = true;
  });
  show();
}

document.querySelectorAll("#explore").forEach(explore);
