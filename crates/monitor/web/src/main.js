// Puts the page together: the job's picture, the address and the draft of a new plan make one scene.

import { banner, orderBanner, Predecessor } from "./frame/banner.js";
import { dialogs } from "./frame/controls.js";
import { header, standing } from "./frame/header.js";
import { useOrders } from "./frame/orders.js";
import { address, selection, useRoute } from "./frame/route.js";
import { tabs, viewNamed } from "./frame/tabs.js";
import { restoreTheme } from "./frame/theme.js";
import { Inspector } from "./inspector/inspector.js";
import { identity, useFeed } from "./job/feed.js";
import { draftBar } from "./replan/bar.js";
import { useDraft } from "./replan/draft.js";
import { words } from "./ui/format.js";
import { h, html, render, useLayoutEffect } from "./ui/html.js";

function Page() {
  const feed = useFeed();
  const { picture, silence } = feed;

  // The title is all that can be seen of a hidden tab.
  const news = picture?.job.end && words(standing(picture.job, silence));
  const title = [news, picture?.job.name, "chainring"].filter(Boolean).join(" · ");
  useLayoutEffect(() => void (document.title = title), [title]);

  if (!picture) return html`<main class="empty">${silence ?? "Asking the job…"}</main>`;

  // A draft or an open dialog must not pass to another job that takes over the address.
  return h(JobPage, { key: identity(picture), picture, feed });
}

/** @param {{ picture: Picture, feed: import("./job/feed.js").Feed }} props */
function JobPage({ picture, feed }) {
  const { silence, predecessor } = feed;
  const [route, amend] = useRoute();
  const orders = useOrders(feed);
  const draft = useDraft(feed);
  const view = viewNamed(route.get("view"));
  const live = !silence && !picture.job.end;
  const preview = view.replans && !picture.job.end ? draft.preview : null;
  const plan = preview ?? picture.plan;
  /** @type {Scene | null} */
  const scene = plan && {
    picture,
    plan,
    previewing: preview != null,
    live,
    selected: selection(route, plan),
    route,
    amend,
    href: (part) => address(view.replans ? route : { view: "graph" }, plan, part),
    edit: draft.edit,
  };

  return html`
    ${header(picture, silence, orders)}
    ${dialogs(picture, orders)}
    ${scene && tabs(scene, view)}
    ${banner(picture, silence)}
    ${predecessor && h(Predecessor, { last: predecessor })}
    ${orders.map((order) => orderBanner(order, picture.job))}
    ${!scene && html`<main class="empty">The job has no plan yet.</main>`}
    ${
      scene &&
      html`
      <main class=${live ? "" : "stale"}>
        <div class="view">
          ${h(view.View, { scene })}
          ${view.replans && draftBar(scene, draft)}
        </div>
        ${view.replans && h(Inspector, { scene })}
      </main>`
    }`;
}

restoreTheme();
render(h(Page, {}), document.body);
