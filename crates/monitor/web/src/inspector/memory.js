// What the process holds: its memory, the budget and who uses it, state on disk, and open files.

import { sum } from "../job/figures.js";
import { facts, note, operatorLink, section } from "../ui/blocks.js";
import { bytes, number, words } from "../ui/format.js";
import { html } from "../ui/html.js";
import { meterWithFigure } from "../ui/meter.js";
import { table } from "../ui/table.js";

/**
 * Names those of the operators whose state nothing clears.
 * @type {(scene: Scene, operators: PlannedOperator[]) => Content}
 */
export function endlessState(scene, operators) {
  const names = operators
    .filter((it) => it.keeps_state_for_ever)
    .map((it, index) => [index > 0 && ", ", operatorLink(scene, it.name)]);
  return (
    names.length > 0 &&
    note(html`State is kept for ever by ${names}. The setting <code>table.exec.state.ttl</code> limits that.`)
  );
}

/** @param {Scene} scene */
export function memory(scene) {
  const { machine, operators } = scene.picture;
  // A process that stands by has no budget yet.
  if (!machine?.memory_budget) return null;
  const users = Object.entries(machine.memory_users).filter(([, used]) => used > 0);
  /** @param {number} fraction */
  const part = (fraction) => meterWithFigure([{ style: "flow", label: "of the budget", fraction }], fraction);
  return section(
    "Memory and files",
    facts({
      Resident: bytes(machine.resident_memory),
      Budget: bytes(machine.memory_budget),
      "Budget in use": bytes(machine.used_memory),
      "State on disk": bytes(sum(operators, (it) => it.total.state?.disk_bytes ?? 0) || null),
      "Open files": number(machine.open_files),
      "Limit of open files": number(machine.max_open_files),
    }),
    users.length > 0 &&
      table("Users of the memory budget", users, [
        { title: "Used by", text: true, cell: ([user]) => words(user) },
        { title: "Size", cell: ([, used]) => bytes(used) },
        { title: "Share of the budget", cell: ([, used]) => part(used / machine.memory_budget) },
      ]),
    endlessState(scene, scene.plan.operators),
  );
}
