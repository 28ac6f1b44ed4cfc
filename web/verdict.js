// The top of the page: where the time went, and the findings.
import { MEANINGS } from "./causes.js";
import { button, element, painted, prose, sourceLine, swatch, titled } from "./dom.js";
import { format } from "./format.js";
import { phaseTable } from "./phases.js";

/** With more GPUs than this, each gets one line. */
const MOST_IN_FULL = 2;

/** @param {Gpu} gpu */
function shares(gpu) {
  const idle = [...gpu.idle].sort((a, b) => b.time - a.time);
  const total = idle.reduce((sum, { time }) => sum + time, gpu.busy);
  return [{ paint: "busy", time: gpu.busy }, ...idle].map((part) => ({ ...part, share: part.time / total }));
}

/** @param {Gpu} gpu */
function shareBar(gpu) {
  const parts = shares(gpu).map(({ paint, time, share }) => {
    const words = `${paint} ${format.share(share)}`;
    const part = painted(element("div", "", share > 0.012 * words.length && words), paint);
    part.style.flexGrow = String(share * 1000);
    return titled(part, `${words}, ${format.time(time)}. ${MEANINGS[paint] ?? ""}`);
  });
  return element("div", "shares", ...parts);
}

/**
 * @param {Gpu} gpu
 * @param {boolean} open
 */
function gpuSummary(gpu, open) {
  const heading = element(
    "h2",
    "",
    element("span", "", gpu.title, " ", element("span", "faint", gpu.name)),
    element("span", "", gpu.howBusy, " ", element("small", "", gpu.startUp)),
  );
  const legend = (gpu.steady ? shares(gpu) : [])
    .filter(({ share }) => share >= 0.001)
    .map(({ paint, time, share }) => {
      const words = [
        swatch(paint),
        paint,
        element("b", "", format.share(share)),
        element("small", "", format.time(time)),
      ];
      return titled(element("span", "", ...words), MEANINGS[paint] ?? "");
    });
  const figures = gpu.figures.map(({ label, value }) => element("div", "", element("b", "", value), label));
  const sentences = [gpu.steps, gpu.budget, gpu.tracing && `Traced ${gpu.tracing}`, gpu.links].filter(Boolean).join(" ");
  const rest = [
    legend.length > 0 && element("div", "legend", ...legend),
    sentences && element("p", "faint", sentences),
    figures.length > 0 && element("div", "figures", ...figures),
  ];
  const bar = gpu.steady && shareBar(gpu);
  return open
    ? element("div", "gpu", heading, bar, ...rest)
    : element("details", "gpu", element("summary", "", heading, bar), ...rest);
}

/**
 * @param {Report} report
 * @param {Finding} finding
 * @param {string} label
 * @param {(finding: Finding) => void} show
 */
function findingCard(report, finding, label, show) {
  const { gpus, phases } = report.data;
  const gpu = gpus.length > 1 && gpus.find(({ device }) => device === finding.device);
  const frame = report.frame(finding.where);
  const saves = finding.savingIsBound ? "saves up to" : "saves about";
  const saving =
    finding.saving !== null
      ? element("div", "saving", saves, element("b", "", format.share(finding.saving)), "of the time")
      : finding.savingTime !== null &&
        element("div", "saving", "saves about", element("b", "", format.time(finding.savingTime)), "each run");
  const words = element(
    "div",
    "words",
    element(
      "h3",
      "",
      `${label} ${gpu ? gpu.title + ": " : ""}${finding.headline}`,
      element("span", "cause", swatch(finding.cause), finding.cause),
      finding.phase && phases.length > 1 && element("span", "cause", `in ${finding.phase}`),
    ),
    frame && sourceLine(frame),
    element("p", "", ...prose(finding.evidence)),
    element("p", "advice", ...prose(finding.advice)),
  );
  const jump = finding.example && button("jump", () => show(finding), "Show an instance ↓");
  const card = element(
    "article",
    label.endsWith(":") ? "finding note" : "finding",
    words,
    element("div", "side", saving, jump),
  );
  card.style.borderLeftColor = `var(--paint-${finding.cause})`;
  if (finding.example) {
    card.classList.add("clickable");
    // Selecting some words to copy them is no click.
    card.addEventListener("click", () => getSelection()?.isCollapsed !== false && show(finding));
  }
  return card;
}

/**
 * One card for the GPUs that get the same words.
 * @param {Gpu[]} gpus
 */
function allClearCards(gpus) {
  const clear = gpus.filter(({ allClear }) => allClear);
  return [...new Set(clear.map(({ allClear }) => allClear))].map((words) => {
    const alike = clear.filter(({ allClear }) => allClear === words);
    const named = (/** @type {Gpu[]} */ some) =>
      gpus.length > 1 ? `${some.map(({ title }) => title).join(", ")}: ` : "";
    const limits = [...new Set(alike.map(({ limit }) => limit).filter(Boolean))].map((limit, _, all) =>
      element("p", "", all.length > 1 && named(alike.filter((gpu) => gpu.limit === limit)), limit),
    );
    return element("article", "finding", element("div", "words", element("h3", "", named(alike) + words), ...limits));
  });
}

/**
 * @param {Report} report
 * @param {(finding: Finding) => void} show
 * @param {(phase: Phase) => void} showPhase
 */
export function verdict(report, show, showPhase) {
  const { gpus, findings, notes, once, remarks } = report.data;
  const noteCards = notes.map((note) => findingCard(report, note, "Note:", show));
  const onceCards = once.map((finding) => findingCard(report, finding, "Once:", show));
  const summary = `${notes.length === 1 ? "1 note" : `${notes.length} notes`}: ${[...new Set(notes.map(({ cause }) => cause))].join(", ")}`;
  return element(
    "section",
    "verdict",
    gpus.length + findings.length === 0 && element("h2", "", "There is nothing of a GPU in this recording."),
    phaseTable(report, showPhase),
    ...gpus.map((gpu) => gpuSummary(gpu, gpus.length <= MOST_IN_FULL)),
    ...findings.map((finding, i) => findingCard(report, finding, `${i + 1}.`, show)),
    ...allClearCards(gpus),
    notes.length > 0 && element("details", "notes", element("summary", "", summary), ...noteCards),
    once.length > 0 && element("div", "once", element("h2", "", "What happens once"), ...onceCards),
    remarks.length > 0 && element("ul", "remarks", ...remarks.map((remark) => element("li", "", ...prose(remark)))),
  );
}

/**
 * Each process's use of memory and CPU.
 * @param {About} about
 */
export function processes(about) {
  const told = about.processes.filter(({ memory, cpu }) => memory || cpu);
  const fact = (/** @type {string} */ key, /** @type {string} */ value) =>
    value ? [element("dt", "", key), element("dd", "", value)] : [];
  const cards = told.map(({ title, memory, cpu }) =>
    element("div", "", element("h4", "", title), element("dl", "", ...fact("GPU memory", memory), ...fact("CPU", cpu))),
  );
  return (
    told.length > 0 &&
    element(
      "section",
      "processes",
      element("header", "", element("h2", "", "Memory and CPU")),
      element("div", "frame", ...cards),
    )
  );
}
