// Each plot is drawn as it nears the screen, so that a page with a hundred of them opens at once.
const options = {
  responsive: true,
  displaylogo: false,
  typesetMath: false,
  showSendToCloud: false,
  modeBarButtons: [["toImage", "zoom2d", "pan2d", "resetScale2d"]],
};

const waiting = new Set(document.querySelectorAll(".plot"));

function draw(holder) {
  if (waiting.delete(holder)) {
    const { data, layout } = JSON.parse(holder.nextElementSibling.textContent);
    Plotly.newPlot(holder, data, layout, options);
  }
}

const observer = new IntersectionObserver(
  (entries) => entries.filter((entry) => entry.isIntersecting).forEach((entry) => draw(entry.target)),
  { rootMargin: "600px" },
);
waiting.forEach((holder) => observer.observe(holder));
addEventListener("beforeprint", () => waiting.forEach(draw));
