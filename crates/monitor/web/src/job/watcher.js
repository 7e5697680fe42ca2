// A worker that waits for the job's end, and sends the last picture to every tab, hidden ones too.
// All tabs share it, since a browser opens only six connections to a host and each wait holds one.

import * as api from "./api.js";

/** Keeps the loop slow once the job has gone. Another one may take over its address. */
const LEAST_PERIOD_MS = 2000;

async function watch() {
  const tabs = new BroadcastChannel(api.END_CHANNEL);
  for (;;) {
    const pause = new Promise((resolve) => setTimeout(resolve, LEAST_PERIOD_MS));
    // A tab finds out for itself when the job does not answer.
    const last = await api.end().catch(() => null);
    if (last) tabs.postMessage(last);
    await pause;
  }
}

watch();
