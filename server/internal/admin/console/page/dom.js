// Everything on the page is built here, from elements and text. No string is ever parsed as markup.

/** @typedef {Node | string | false | null | undefined} Child */
/** @typedef {Record<string, string | number | boolean | undefined>} Attributes */

/**
 * Spells out control and direction characters, with which a name could hide or reorder the text around it.
 * @param {string} text
 */
export const visible = (text) =>
  text.replace(/[\p{Cc}\p{Cf}\p{Zl}\p{Zp}]/gu, (c) => `\\u${c.codePointAt(0)?.toString(16).padStart(4, "0")}`);

/** @param {Child[]} children */
const nodes = (children) => children.flatMap((child) => (!child ? [] : typeof child === "string" ? visible(child) : child));

/**
 * @template {Element} E
 * @param {E} element
 * @param {Attributes} attributes
 * @param {Child[]} children
 */
function build(element, attributes, children) {
  for (const [name, value] of Object.entries(attributes)) {
    if (value !== undefined) element.setAttribute(name, String(value));
  }
  element.append(...nodes(children));
  return element;
}

/**
 * @template {keyof HTMLElementTagNameMap} Tag
 * @param {Tag} tag
 * @param {Attributes} attributes
 * @param {...Child} children
 */
export const html = (tag, attributes, ...children) => build(document.createElement(tag), attributes, children);

/**
 * @param {keyof SVGElementTagNameMap} tag
 * @param {Attributes} attributes
 * @param {...Child} children
 */
export const svg = (tag, attributes, ...children) =>
  build(document.createElementNS("http://www.w3.org/2000/svg", tag), attributes, children);

/** @param {string} id */
export const byId = (id) => /** @type {HTMLElement} */ (document.getElementById(id));

/**
 * Replaces an element's children. The focus stays with the button of the same data-key.
 * @param {Element} parent
 * @param {...Child} children
 */
export function fill(parent, ...children) {
  const focused = document.activeElement?.getAttribute("data-key");
  parent.replaceChildren(...nodes(children));
  for (const button of parent.querySelectorAll("button")) {
    if (button.dataset.key === focused) button.focus({ preventScroll: true });
  }
}

/**
 * A bar whose parts each take a share of its width.
 * @param {...[share: number, kind: string]} parts
 */
export function bar(...parts) {
  const pieces = parts.filter(([share]) => share > 0).map(([share, kind]) => {
    const piece = html("i", { class: kind });
    piece.style.width = `${100 * Math.min(share, 1)}%`; // the policy forbids a style attribute
    return piece;
  });
  return html("span", { class: "bar" }, ...pieces);
}

/**
 * A bar for something that must not fill up.
 * @param {number} share
 */
export const gauge = (share) => bar([share, share >= 0.95 ? "critical" : share >= 0.8 ? "warning" : "first"]);

/**
 * @param {string} kind
 * @param {string} text
 */
export const badge = (kind, text) => html("span", { class: `badge ${kind}` }, text);

/**
 * A card of labelled facts. Those without a value are left out.
 * @param {string} title
 * @param {[label: string, value: Child][]} facts
 */
export function panel(title, facts) {
  const known = facts.filter(([, value]) => value);
  const rows = known.map(([label, value]) => html("div", {}, html("dt", {}, label), html("dd", {}, value)));
  return html("article", { class: "card panel" }, html("h3", {}, title), html("dl", {}, ...rows));
}
