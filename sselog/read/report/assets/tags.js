// Tags: the menus that filter and group by them, and the table of groups.

const MOST_KEYS_IN_MENU = 100;
const MOST_VALUES_IN_MENU = 50;
const GROUPS_PER_PAGE = 10;

/** The empty value stands for turns without the tag. */
const hasTags = (turn, tags) => tags.every(([key, value]) => (turn.tags.get(key) ?? "") === value);
const groupedBy = (turns, key) => Map.groupBy(turns, (turn) => turn.tags.get(key) ?? "");
const commonest = (groups, most) => [...groups].sort(([, a], [, b]) => b.length - a.length).slice(0, most);

function tagKeys(turns) {
  const uses = Map.groupBy(turns.flatMap((turn) => [...turn.tags.keys()]), (key) => key);
  return commonest(uses, MOST_KEYS_IN_MENU).map(([key]) => key).sort();
}

const groupRow = ([name, turns]) => ({ name, ...summaryOf(turns) });

/** Gives a function that draws the tags' part of a view. */
function tagControls(allTurns, go, narrowTo) {
  const [tagMenu, groupMenu, section] = [find("#tag"), find("#group"), find("#groups")];
  const keys = tagKeys(allTurns);
  const choices = [];
  const valuesOf = (key) => {
    const groups = groupedBy(allTurns, key);
    groups.delete("");
    const options = commonest(groups, MOST_VALUES_IN_MENU).map(([value, { length }]) =>
      option(choices.push([key, value]), `${value} (${count(length)})`),
    );
    const rest = groups.size - options.length;
    const more = rest && Object.assign(option("", `${count(rest)} more: search or group`), { disabled: true });
    return Object.assign(make("optgroup", options, more), { label: spelledOut(key) });
  };
  fill(tagMenu, option("", "Filter by tag"), keys.map(valuesOf));
  fill(groupMenu, option("", "No groups"), keys.map((key) => option(key, `Group by ${key}`)));
  tagMenu.hidden = groupMenu.hidden = !keys.length;
  tagMenu.onchange = () => tagMenu.value && narrowTo(choices[tagMenu.value - 1]);
  // In a closed menu an arrow chooses at once, and so would never get past the first tag.
  tagMenu.onkeydown = (event) => {
    if (!arrowStep(event) || !tagMenu.showPicker) return;
    event.preventDefault();
    tagMenu.showPicker();
  };
  groupMenu.onchange = () => go({ by: groupMenu.value });

  let groupKey;
  const nameCell = ({ name }) => button(name ? ".clip" : ".clip.quiet", null, name || "(none)");
  const drawGroups = sortableTable(section, {
    columns: [
      { key: "name", title: "Value", cell: nameCell, isText: true },
      { key: "turns", title: "Turns", format: count },
      { key: "incomplete", title: "Not complete", format: count },
      { key: "first", title: "First", format: duration, hint: "Median time to first token" },
      ...USAGE_COLUMNS,
    ],
    usual: "-cost",
    perPage: GROUPS_PER_PAGE,
    onSort: (groups) => go({ groups }),
    onPick: ({ name }) => narrowTo([groupKey, name]),
  });

  return (turns, view) => {
    const chip = (tag) => {
      const remove = () => go({ tags: view.tags.filter((each) => each !== tag), page: "" });
      return Object.assign(tagButton(tag, remove), { title: "Remove this filter" });
    };
    fill(find("#chosen"), view.tags.map(chip));
    groupKey = keys.includes(view.by) ? view.by : "";
    [tagMenu.value, groupMenu.value, section.hidden] = ["", groupKey, !groupKey];
    fill(section.querySelector("h2"), "By ", make("bdi", groupKey));
    if (groupKey) drawGroups([...groupedBy(turns, groupKey)].map(groupRow), view.groups);
  };
}

const tagButton = ([key, value], onclick) =>
  button(".tag", onclick, make("bdi", key), "=", make("bdi", value || "(none)"));
