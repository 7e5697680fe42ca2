// The small pieces that views are made of.

import { operatorNamed } from "../job/figures.js";
import { UNKNOWN, words } from "./format.js";
import { html } from "./html.js";
import { icon } from "./icons.js";

/** @type {(title: string, ...content: Content[]) => Content} */
export const section = (title, ...content) =>
  html`<section key=${title}><h3>${title}</h3>${content}</section>`;

/** @param {Content} text */
export const note = (text) => html`<p class="note">${text}</p>`;

/**
 * Sets what the job's prose has in backticks as code.
 * @param {string} text
 */
export const withCode = (text) =>
  text.split(/`([^`]+)`/).map((piece, index) => (index % 2 ? html`<code>${piece}</code>` : piece));

/** @param {Maybe<string>} message */
export const failure = (message) =>
  message && html`<p class="failure" role="alert">${icon("alert")}<span>${message}</span></p>`;

/** @param {Content} text */
export const caution = (text) => html`<p class="caution">${icon("alert")}<span>${text}</span></p>`;

/**
 * For a button that moves under the pointer when its neighbour is clicked, and would get a double click's second half.
 * @type {(act: () => void) => (event: MouseEvent) => void}
 */
export const onSingleClick = (act) => (event) => {
  if (event.detail < 2) act();
};

/**
 * Labelled figures, without those that are not known.
 * @param {Record<string, Content>} entries
 */
export const facts = (entries) => html`
  <dl class="facts">
    ${Object.entries(entries)
      .filter(([, value]) => value && value !== UNKNOWN)
      .map(([label, value]) => html`<div key=${label}><dt>${label}</dt><dd>${value}</dd></div>`)}
  </dl>`;

/** @type {(scene: Scene, part: Part | null, text: Content) => Content} */
export const link = (scene, part, text) => (part ? html`<a href=${scene.href(part)}>${text}</a>` : text);

/** @type {(scene: Scene, name: Maybe<string>) => Content} */
export const operatorLink = (scene, name) => link(scene, operatorNamed(scene.plan, name), name ?? UNKNOWN);

/** @type {(scene: Scene, index: number) => Content} */
export const taskLink = (scene, index) => link(scene, { kind: "task", index }, `Task ${index + 1}`);

/** @type {Record<string, [string, import("./icons.js").Icon]>} */
const STATES = {
  RUNNING: ["good", "play"],
  COMPLETED: ["good", "check"],
  FINISHED: ["plain", "check"],
  ALREADY_FINISHED: ["plain", "check"],
  STOPPED: ["plain", "stop"],
  DRAINED: ["plain", "stop"],
  CANCELLED: ["plain", "stop"],
  OUTPUT_CLOSED: ["plain", "stop"],
  STALLED: ["bad", "alert"],
  FAILED: ["bad", "alert"],
  NO_ANSWER: ["bad", "alert"],
};

/**
 * The state of a job or a checkpoint. All that are not listed are passing ones.
 * @param {string} state
 */
export function status(state) {
  const [tone, symbol] = STATES[state] ?? ["warn", "clock"];
  return html`<span class="pill ${tone}">${icon(symbol)}${words(state)}</span>`;
}
