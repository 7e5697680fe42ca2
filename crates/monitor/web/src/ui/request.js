// The course of a request that a button makes.

import { isLost } from "../job/api.js";
import { useState } from "./html.js";

/**
 * @template T
 * @typedef {{ pending?: boolean, answer?: T, error?: string, lost?: boolean }} Outcome
 *   `lost` means that the error is not the job's answer, so the request may have had its effect.
 */

/**
 * @template T
 * @returns {[Outcome<T>, (request: () => Promise<T>) => Promise<void>, () => void]}
 *   The outcome, how to make a request, and how to forget its outcome. Neither acts while one is under way.
 */
export function useRequest() {
  const [outcome, setOutcome] = useState(/** @type {Outcome<T>} */ ({}));
  return [
    outcome,
    async (request) => {
      if (outcome.pending) return;
      setOutcome({ pending: true });
      try {
        setOutcome({ answer: await request() });
      } catch (error) {
        setOutcome({ error: /** @type {Error} */ (error).message, lost: isLost(error) });
      }
    },
    () => setOutcome((now) => (now.pending ? now : {})),
  ];
}
