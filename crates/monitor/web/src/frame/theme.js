// The page is light or dark as the system is, until this button says otherwise. The browser remembers that.

import { html } from "../ui/html.js";
import { icon } from "../ui/icons.js";

const KEY = "chainring-theme";
const { style } = document.documentElement;

/** @param {(storage: Storage) => void} use */
function withStorage(use) {
  try {
    use(localStorage);
  } catch {
    // The browser blocks storage, so the choice lasts as long as the page.
  }
}

export const restoreTheme = () => withStorage((storage) => (style.colorScheme = storage.getItem(KEY) ?? ""));

function toggle() {
  const system = matchMedia("(prefers-color-scheme: dark)").matches ? "dark" : "light";
  const chosen = (style.colorScheme || system) === "dark" ? "light" : "dark";
  style.colorScheme = chosen === system ? "" : chosen;
  withStorage((storage) => storage.setItem(KEY, style.colorScheme));
}

export const ThemeButton = () =>
  html`<button class="quiet" aria-label="Switch between light and dark" title="Light or dark" onClick=${toggle}>${icon("theme")}</button>`;
