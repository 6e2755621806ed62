// Draws logged text, with each line in its own direction.

import { fill, make } from "./dom.js";
import { counted } from "./figures.js";
import { highlighted } from "./search.js";

const RTL = "\\u0590-\\u08ff\\ufb1d-\\ufdff\\ufe70-\\ufefc";
const HAS_RTL = new RegExp(`[${RTL}]`);
const STARTS_RTL = new RegExp(`^[\\s\\d\\p{Extended_Pictographic}.*#>•(«“-]*(?:"(?!.*":))?[${RTL}]`, "u");
const RTL_RUN = new RegExp(`([${RTL}](?:[^\\n"'\`=A-Za-z]*[${RTL}])?)`);
const INLINE_CODE = /(`[^`]+`)/g;
const ONLY_WORDS = /^[\p{L}\p{M}\d\s.,!?،؟*-]+:?\s*$/u;

const directed = (selector, dir, ...children) => Object.assign(make(selector, children), { dir });

const startsRtl = (line) => STARTS_RTL.test(line);

/** A right-to-left sentence may begin with a Latin name, or with code. */
function isRtlProse(line) {
  const prose = line.replace(INLINE_CODE, "");
  const words = prose.match(/\p{L}+/gu) ?? [];
  return startsRtl(prose) || (ONLY_WORDS.test(prose) && 2 * words.filter(startsRtl).length > words.length);
}

/** Code runs left to right, and right-to-left words in it do not move what follows them. */
function linesOf(text, query, isRtl) {
  if (!HAS_RTL.test(text)) return highlighted(text, query);
  const isolating = (line, pattern, dir) =>
    line.split(pattern).map((part, n) => (n % 2 ? directed("bdi", dir, highlighted(part, query)) : highlighted(part, query)));
  let isFenced = false;
  return text.split(/(?<=\n)/).map((line) => {
    if (line.trimStart().startsWith("```")) isFenced = !isFenced;
    return !isFenced && isRtl(line)
      ? directed("span.line", "rtl", isolating(line, INLINE_CODE, "ltr"))
      : directed("span.line", "ltr", isolating(line, RTL_RUN, "rtl"));
  });
}

/** A text is a string, or its start, the number of characters left out, and its end. */
export function passage(selector, text, query, isRtl = startsRtl) {
  const gap = (number) => make("span.gap", `${counted(number, "character")} left out`);
  return make(selector, [text].flat().map((part) => (part.length >= 0 ? linesOf(part, query, isRtl) : gap(part))));
}

export const speech = (text, query) => passage("div.said", text, query, isRtlProse);
export const oneLine = (text, query = null) => linesOf(text.replaceAll("\n", " "), query, isRtlProse);

/** A JSON value, as pairs of a path and the text that is there. */
export const fieldsView = (fields, query) =>
  make("dl.fields", fields.map(([path, text]) => [make("dt", highlighted(path, query)), passage("dd", text, query)]));

/** Its contents are made when it is first opened. They may have to be fetched. */
export function disclosure(selector, summary, contents) {
  const heading = make("summary", summary);
  const details = make(`details${selector}`, heading);
  async function open() {
    const inside = details.appendChild(make("div", make("p.quiet", "Loading…")));
    try {
      fill(inside, await contents());
    } catch (error) {
      fill(inside, make("p.gap", error.message));
    }
  }
  heading.addEventListener("click", open, { once: true });
  return details;
}
