// Draws logged text, with each line in its own direction.

const RTL = "\\u0590-\\u08ff\\ufb1d-\\ufdff\\ufe70-\\ufefc";
const HAS_RTL = new RegExp(`[${RTL}]`);
const RTL_PROSE = new RegExp(`^[\\s\\d\\p{Extended_Pictographic}.*#>•(«“-]*(?:"(?!.*":))?[${RTL}]`, "u");
const RTL_RUN = new RegExp(`([${RTL}](?:[^\\n"'\`=A-Za-z]*[${RTL}])?)`);
const INLINE_CODE = /(`[^`]+`)/;

const directed = (selector, dir, ...children) => Object.assign(make(selector, children), { dir });

/** Code runs left to right, and right-to-left words in it do not move what follows them. */
function linesOf(text, query) {
  if (!HAS_RTL.test(text)) return highlighted(text, query);
  const isolating = (line, pattern, dir) =>
    line.split(pattern).map((part, n) => (n % 2 ? directed("bdi", dir, highlighted(part, query)) : highlighted(part, query)));
  let isFenced = false;
  return text.split(/(?<=\n)/).map((line) => {
    if (line.trimStart().startsWith("```")) isFenced = !isFenced;
    return !isFenced && RTL_PROSE.test(line)
      ? directed("span.line", "rtl", isolating(line, INLINE_CODE, "ltr"))
      : directed("span.line", "ltr", isolating(line, RTL_RUN, "rtl"));
  });
}

/** A text is a string, or its start, the number of characters left out, and its end. */
function passage(selector, text, query) {
  const gap = (number) => make("span.gap", `${counted(number, "character")} left out`);
  return make(selector, [text].flat().map((part) => (part.length >= 0 ? linesOf(part, query) : gap(part))));
}

/** A JSON value, as pairs of a path and the text that is there. */
const fieldsView = (fields, query) =>
  make("dl.fields", fields.map(([path, text]) => [make("dt", highlighted(path, query)), passage("dd", text, query)]));

/** Its contents are made when it is first opened. */
function disclosure(selector, summary, contents) {
  const heading = make("summary", summary);
  const details = make(`details${selector}`, heading);
  heading.addEventListener("click", () => details.append(make("div", contents())), { once: true });
  return details;
}
