// The menus that filter and group. Each count says how many turns its choice would leave.

import { TAG_PREFIX } from "./address.js";
import { arrowStep, button, fill, find, make, option, spelledOut } from "./dom.js";
import { count, known } from "./figures.js";
import {
  filtersIn,
  groupedBy,
  isGrouping,
  NONE,
  OUTCOME_CHOICES,
  outcomeTest,
  passing,
  titleOfFilter,
  wordsForFilter,
} from "./filters.js";
import { allTurns } from "./turns.js";

const MOST_KEYS_IN_MENU = 100;
const MOST_VALUES_IN_MENU = 50;

const commonest = (groups, most) => [...groups].sort(([, a], [, b]) => b.length - a.length).slice(0, most);

function groupings() {
  const uses = new Map();
  for (const turn of allTurns) {
    for (const key of turn.tags.keys()) uses.set(key, { length: (uses.get(key)?.length ?? 0) + 1 });
  }
  const tags = commonest(uses, MOST_KEYS_IN_MENU).map(([key]) => TAG_PREFIX + key);
  return ["model", "project", ...tags.sort()];
}

export const filterButton = (name, value, onclick) =>
  button(".tag", onclick, make("bdi", titleOfFilter(name)), "=", make("bdi", wordsForFilter(name, value)));

/** Gives a function that draws them, from the view and the turns that its search has found. */
export function menus(go) {
  const [outcomeMenu, filterMenu, groupMenu] = [find("#outcome"), find("#filter"), find("#group")];
  let choices = [];

  outcomeMenu.onchange = () => go({ outcome: outcomeMenu.value, page: "" });
  groupMenu.onchange = () => go({ by: groupMenu.value });
  filterMenu.onchange = () => filterMenu.value && go({ ...choices[filterMenu.value - 1], page: "" });
  // In a closed menu an arrow chooses at once, and so would never get past the first value.
  filterMenu.onkeydown = (event) => {
    if (!arrowStep(event) || !filterMenu.showPicker) return;
    event.preventDefault();
    filterMenu.showPicker();
  };

  function drawOutcomes(turns, chosen) {
    const logged = [...new Set(known(allTurns, "outcome"))].sort();
    const options = [...new Set([...OUTCOME_CHOICES.keys(), ...logged, chosen || "incomplete"])].map((name) => {
      const title = OUTCOME_CHOICES.get(name)?.[0] ?? name;
      return option(name, `${title} (${count(turns.filter(outcomeTest(name)).length)})`);
    });
    fill(outcomeMenu, option("", "Outcome"), options).value = chosen;
  }

  function valuesOf(name, turns) {
    const groups = groupedBy(turns, name);
    groups.delete(NONE);
    const options = commonest(groups, MOST_VALUES_IN_MENU).map(([value, { length }]) =>
      option(choices.push({ [name]: value }), `${value} (${count(length)})`),
    );
    const rest = groups.size - options.length;
    const more = rest && Object.assign(option("", `${count(rest)} more: search or group`), { disabled: true });
    const label = spelledOut(titleOfFilter(name));
    return options.length && Object.assign(make("optgroup", options, more), { label });
  }

  function chip([name, value]) {
    const remove = () => go({ [name]: "", page: "" });
    return Object.assign(filterButton(name, value, remove), { title: "Remove this filter" });
  }

  return (view, found) => {
    const [filters, names] = [filtersIn(view), groupings()];
    const apartFrom = (own) => passing(found, filters.filter(([name]) => name !== own));
    drawOutcomes(apartFrom("outcome"), view.outcome ?? "");
    choices = [];
    fill(filterMenu, option("", "Filter"), names.map((name) => valuesOf(name, apartFrom(name))));
    const groupOptions = ["session", ...names].map((name) => option(name, `Group by ${titleOfFilter(name)}`));
    fill(groupMenu, option("", "No groups"), groupOptions).value = isGrouping(view.by ?? "") ? view.by : "";
    fill(find("#chosen"), filters.filter(([name]) => name !== "outcome").map(chip));
  };
}
