// Keeps rows from moving while someone aims at one.

import { useRef, useState } from "./html.js";

/**
 * @template T
 * @param {T} value
 * @param {unknown} [choice] When it changes the user has asked for another value, which is then shown at once.
 * @returns {[T, object]} The value as it was when the pointer came over an element, and that element's attributes.
 */
export function useHeld(value, choice) {
  const [pointed, setPointed] = useState(false);
  const held = useRef({ value, choice });
  if (!pointed || held.current.choice !== choice) held.current = { value, choice };
  return [
    held.current.value,
    { onPointerEnter: () => setPointed(true), onPointerLeave: () => setPointed(false) },
  ];
}
