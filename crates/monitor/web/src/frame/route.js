// The view, the selection and a search live in the address, so that a link shows a colleague the same thing.

import { operatorNamed } from "../job/figures.js";
import { useEffect, useState } from "../ui/html.js";

/** @returns {[URLSearchParams, Scene["amend"]]} */
export function useRoute() {
  const [hash, setHash] = useState(location.hash);
  useEffect(() => {
    const follow = () => setHash(location.hash);
    addEventListener("hashchange", follow);
    follow();
    return () => removeEventListener("hashchange", follow);
  }, []);

  /** @type {Scene["amend"]} */
  function amend(name, value) {
    const route = new URLSearchParams(location.hash.slice(1));
    if (value) route.set(name, value);
    else route.delete(name);
    history.replaceState(null, "", `#${route}`);
    setHash(location.hash);
  }
  return [new URLSearchParams(hash.slice(1)), amend];
}

/**
 * The address `from`, with this part selected in place of any other. A task goes by its head's name,
 * since its number changes with the plan.
 * @type {(from: URLSearchParams | { view: string }, plan: Plan, part: Part | null) => string}
 */
export function address(from, plan, part) {
  const route = new URLSearchParams(from);
  for (const kind of ["operator", "task", "edge"]) route.delete(kind);
  if (!route.has("view")) route.set("view", "graph");
  if (part?.kind === "operator") route.set("operator", plan.operators[part.index].name);
  if (part?.kind === "task") route.set("task", plan.tasks[part.index].operators[0]);
  if (part?.kind === "edge") route.set("edge", String(part.index));
  return `#${route}`;
}

/** @type {(route: URLSearchParams, plan: Plan) => Part | null} */
export function selection(route, plan) {
  const edge = Number(route.get("edge") ?? -1);
  if (plan.edges[edge]) return { kind: "edge", index: edge };
  const member = operatorNamed(plan, route.get("task"));
  if (member) return { kind: "task", index: plan.operators[member.index].task };
  return operatorNamed(plan, route.get("operator"));
}
