// What the page's own modules share.

/** Anything that can be rendered. */
type Content = import("preact").ComponentChildren;

/** An operator, an edge or a task, by its index in the plan that is shown. */
interface Part {
  kind: "operator" | "edge" | "task";
  index: number;
}

/** Everything that a view is drawn from. */
interface Scene {
  picture: Picture;
  /** The plan that runs, or the one that is previewed. */
  plan: Plan;
  previewing: boolean;
  /** The job answers and has not ended, so it can be asked for things. */
  live: boolean;
  selected: Part | null;
  /** What the address holds. */
  route: URLSearchParams;
  /** Changes one entry of the address, with no new step for Back. An empty value removes it. */
  amend(name: string, value: string): void;
  /** The address of the page with this part selected, or none. */
  href(part: Part | null): string;
  /** Adds settings to the draft of a new plan. */
  edit(settings: Setting[]): void;
}

interface JSON {
  rawJSON?(text: string): unknown;
}
