// The course of each action. It outlasts the dialog, which may be closed while the job is still at work.

import { caution, failure } from "../ui/blocks.js";
import { html, useState } from "../ui/html.js";
import { useRequest } from "../ui/request.js";
import { ACTIONS } from "./actions.js";

/** @typedef {ReturnType<typeof useOrder>} Order */

/** @param {import("../job/feed.js").Feed} feed */
export const useOrders = (feed) => ACTIONS.map((action) => useOrder(action, feed));

/**
 * @param {import("./actions.js").Action} action
 * @param {import("../job/feed.js").Feed} feed
 */
function useOrder(action, feed) {
  const [open, setOpen] = useState(false);
  const [outcome, request, forget] = useRequest();
  return {
    action,
    /** Its dialog is shown. */
    open,
    outcome: /** @type {import("../ui/request.js").Outcome<Content>} */ (outcome),
    forget,
    /** @param {FormData} form */
    give: (form) => request(() => action.run(form)).then(feed.refresh),
    show() {
      forget();
      setOpen(true);
    },
    close() {
      // The answer to a stop may be all that the page learns of the end.
      if (!action.ends || outcome.error) forget();
      setOpen(false);
    },
  };
}

/**
 * What the request itself has shown so far.
 * @param {Order} order
 */
export function progress({ action, outcome: { pending, answer, error, lost } }) {
  if (lost) return caution(`No answer came, so it is unknown whether ${action.doubt}.`);
  if (error) return failure(`${action.button}: ${error}`);
  return (pending || answer) && html`<p>${answer ?? action.waiting}</p>`;
}
