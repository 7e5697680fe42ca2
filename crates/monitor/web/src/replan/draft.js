// Settings that are not yet applied. After each change the job is asked, in a dry run, what plan they give.

import * as api from "../job/api.js";
import { useEffect, useState } from "../ui/html.js";
import { runsWith } from "./changes.js";

/**
 * @typedef {object} State
 * @property {"empty" | "previewing" | "ready" | "refused" | "applying" | "unknown" | "applied"} stage
 *   It is unknown after the answer to Apply was lost, until a picture shows the settings.
 * @property {Setting[]} settings
 * @property {Preview | null} preview The last plan that the job offered, which stays up while it is asked again.
 * @property {string} [error]
 *
 * @typedef {ReturnType<typeof useDraft>} Draft
 */

/** @type {State} */
const EMPTY = { stage: "empty", settings: [], preview: null };

/** @param {import("../job/feed.js").Feed} feed */
export function useDraft(feed) {
  const [state, setState] = useState(EMPTY);
  const { stage, settings } = state;
  const generation = feed.picture?.job.generation;
  const applicable = ["ready", "refused", "unknown"].includes(stage) && state.preview != null;
  const isProven = stage === "unknown" && feed.picture != null && runsWith(feed.picture, settings);

  useEffect(() => {
    if (isProven) setState({ stage: "applied", settings, preview: null });
  }, [isProven]);

  // Asked again when the job restarts or someone else re-plans it.
  useEffect(() => {
    if (!["previewing", "ready", "refused"].includes(stage)) return;
    let wanted = true;
    /** @param {Partial<State>} change */
    const settle = (change) =>
      wanted && setState((now) => (now.stage === "applying" ? now : { ...now, ...change }));
    api.replan(settings, { dry_run: true }).then(
      (preview) => settle({ stage: "ready", preview, error: undefined }),
      (error) => settle({ stage: "refused", preview: null, error: error.message }),
    );
    return () => void (wanted = false);
  }, [settings, generation]);

  /** @param {Setting[]} next */
  function replace(next) {
    if (stage === "applying") return;
    setState(next.length > 0 ? { stage: "previewing", settings: next, preview: state.preview } : EMPTY);
  }

  return {
    ...state,
    applicable,
    /** @param {Setting[]} more */
    edit: (more) => replace([...new Map([...(stage === "applied" ? [] : settings), ...more])]),
    /** @param {string} key */
    remove: (key) => replace(settings.filter(([other]) => other !== key)),
    discard: () => replace([]),
    async apply() {
      if (!applicable) return;
      setState({ stage: "applying", settings, preview: state.preview });
      const error = await api.replan(settings, { dry_run: false }).then(
        () => null,
        (/** @type {Error} */ error) => error,
      );
      await feed.refresh();
      const { preview } = state;
      if (!error) setState({ stage: "applied", settings, preview: null });
      else if (api.isLost(error)) setState({ stage: "unknown", settings, preview });
      else setState({ stage: "refused", settings, preview, error: error.message });
    },
  };
}
