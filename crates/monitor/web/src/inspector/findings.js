// What the doctor has found.

import { operatorNamed, toneOf } from "../job/figures.js";
import { link, taskLink, withCode } from "../ui/blocks.js";
import { counted, words } from "../ui/format.js";
import { html } from "../ui/html.js";
import { icon } from "../ui/icons.js";

/** The rest are folded away. The doctor puts the most important first. */
const OPEN_FINDINGS = 3;

/** @type {(scene: Scene, finding: Finding) => Part | null} */
function culprit({ plan }, finding) {
  const index = plan.tasks.findIndex((task) => task.name === finding.task);
  return operatorNamed(plan, finding.operator) ?? (index < 0 ? null : { kind: "task", index });
}

/** @type {(tone: string, title: Content, evidence: Content, fix: Content) => Content} */
export const advice = (tone, title, evidence, fix) => html`
  <article class="finding ${tone}">
    <h3>${icon("alert")}<span>${title}</span></h3>
    <p>${evidence}</p>
    <p><b>Fix</b> ${fix}</p>
  </article>`;

/** @type {(scene: Scene, findings: Finding[]) => Content} */
export function findingCards(scene, findings) {
  const cards = findings.map((it) => {
    const part = culprit(scene, it);
    const where =
      part?.kind === "task" ? taskLink(scene, part.index) : link(scene, part, it.operator ?? it.task);
    return advice(
      toneOf(it),
      html`${words(it.kind)} at ${where}`,
      prose(scene, it.evidence),
      prose(scene, it.fix),
    );
  });
  const more = cards.splice(OPEN_FINDINGS);
  return [
    cards,
    more.length > 0 &&
      html`<details><summary>${counted(more.length, "more finding")}</summary>${more}</details>`,
  ];
}

/**
 * A task's name lists all its operators, so here it goes by its number, as in the graph.
 * @type {(scene: Scene, text: string) => Content}
 */
function prose({ plan }, text) {
  const brief = plan.tasks.reduce(
    (text, { name, operators }, index) =>
      name === operators[0] ? text : text.replaceAll(`\`${name}\``, `Task ${index + 1}`),
    text,
  );
  return withCode(brief);
}
