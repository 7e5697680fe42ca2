// The buttons that act on the whole job, each behind a dialog that says what will happen.

import { canSteer } from "../job/figures.js";
import { onSingleClick } from "../ui/blocks.js";
import { h, html, useLayoutEffect, useRef } from "../ui/html.js";
import { ending } from "./ending.js";
import { progress } from "./orders.js";

/** @typedef {import("./orders.js").Order} Order */

/**
 * Silence does not disable them: a job too busy to answer is one that someone will want to end.
 * @type {(picture: Picture, orders: Order[]) => Content}
 */
export function controls(picture, orders) {
  if (!picture.access.control)
    return html`<span class="pill plain" title="This token can only read">Read only</span>`;
  return (
    canSteer(picture) && orders.map((it) => html`<button onClick=${it.show}>${it.action.button}…</button>`)
  );
}

/** @type {(picture: Picture, orders: Order[]) => Content} */
export const dialogs = (picture, orders) =>
  orders.map((order) => order.open && h(Confirmation, { key: order.action.button, order, picture }));

/** @param {{ order: Order, picture: Picture }} props */
function Confirmation({ order, picture }) {
  const { action, outcome } = order;
  const { end } = picture.job;
  const dialog = useRef(/** @type {HTMLDialogElement | null} */ (null));
  useLayoutEffect(() => dialog.current?.showModal(), []);

  /** @param {SubmitEvent & { currentTarget: HTMLFormElement }} event */
  function submit(event) {
    event.preventDefault();
    order.give(new FormData(event.currentTarget));
  }

  const asking = !outcome.answer && !end;
  const offered = asking && (action.ends || picture.access.savepoint_dir != null);
  // The job's report of its end says more than the answer, unless that was a refusal.
  const superseded = end && action.ends && (!outcome.error || outcome.lost);
  return html`
    <dialog ref=${dialog} aria-labelledby="question" onclose=${order.close}>
      <form onSubmit=${submit}>
        <h2 id="question">${asking ? `${action.confirm}?` : end ? "The job has ended" : action.button}</h2>
        ${asking && action.explain(picture)}
        <div role="status">${end && ending(end)}${!superseded && progress(order)}</div>
        <div class="buttons">
          <button type="button" autofocus onClick=${onSingleClick(() => dialog.current?.close())}>
            ${offered && !outcome.pending && !outcome.error ? "Go back" : "Close"}
          </button>
          ${offered && html`<button class=${action.ends ? "danger" : "primary"} aria-disabled=${outcome.pending}>${action.confirm}</button>`}
        </div>
      </form>
    </dialog>`;
}
