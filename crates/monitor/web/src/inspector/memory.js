// What the process holds: its memory, the budget and who uses it, and open files.

import { facts, section } from "../ui/blocks.js";
import { bytes, number, words } from "../ui/format.js";
import { meterWithFigure } from "../ui/meter.js";
import { table } from "../ui/table.js";

/** @param {Machine} machine */
export function memory({
  resident_memory,
  memory_budget,
  used_memory,
  memory_users,
  open_files,
  max_open_files,
}) {
  const users = Object.entries(memory_users).filter(([, used]) => used > 0);
  /** @param {number} fraction */
  const part = (fraction) => meterWithFigure([{ style: "flow", label: "of the budget", fraction }], fraction);
  return section(
    "Memory",
    facts({
      Resident: bytes(resident_memory),
      "Budget in use": `${bytes(used_memory)} of ${bytes(memory_budget)}`,
      "Open files":
        open_files != null && number(open_files) + (max_open_files ? ` of ${number(max_open_files)}` : ""),
    }),
    users.length > 0 &&
      table("Users of the memory budget", users, [
        { title: "Used by", text: true, cell: ([user]) => words(user) },
        { title: "Size", cell: ([, used]) => bytes(used) },
        { title: "Share of the budget", cell: ([, used]) => part(used / memory_budget) },
      ]),
  );
}
