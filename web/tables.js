// The tables of totals, one at a time, under one search box.
import { button, element, fill, titled } from "./dom.js";
import { format } from "./format.js";

const FIRST_ROWS = 15;
const MORE_ROWS = 200;

export class Tables {
  /**
   * @param {Table[]} tables
   * @param {(table: Table, entry: Entry) => boolean} show False if the timeline does not hold the entry.
   */
  constructor(tables, show) {
    this.tables = tables;
    this.show = show;
    this.search = Object.assign(element("input"), { type: "search", placeholder: "Search names" });
    this.search.setAttribute("aria-label", "Search the tables");
    this.search.addEventListener("input", () => {
      // A search that only another table can answer goes there.
      const other = this.matches(this.table).length === 0 && tables.find((table) => this.matches(table).length > 0);
      if (other) this.open(other);
      else this.render();
    });
    this.tabs = element("div", "tabs");
    this.body = element("div", "frame");
    this.element = element("section", "tables", element("header", "", this.tabs, this.search), this.body);
    this.table = tables[0];
    this.order = { column: 0, rising: false };
    this.limit = FIRST_ROWS;
    this.open(this.table);
  }

  /** @param {Table} table */
  open(table) {
    this.table = table;
    this.order = { column: table.columns.findIndex(({ unit }) => unit), rising: false };
    this.limit = FIRST_ROWS;
    this.render();
  }

  /**
   * The entries that have every word of the search somewhere in their text or their full name.
   * @param {Table} table
   */
  matches(table) {
    const words = this.search.value.toLowerCase().split(/\s+/).filter(Boolean);
    if (words.length === 0) return table.entries;
    return table.entries.filter(({ name, cells }) => {
      const text = [name, ...cells.filter((cell) => typeof cell === "string")].join("\n").toLowerCase();
      return words.every((word) => text.includes(word));
    });
  }

  sorted() {
    const { column, rising } = this.order;
    const collator = new Intl.Collator("en", { numeric: true });
    return [...this.matches(this.table)].sort((one, other) => {
      const [a, b] = [one.cells[column], other.cells[column]];
      if (a === null || b === null) return Number(a === null) - Number(b === null);
      return (typeof a === "number" ? a - Number(b) : collator.compare(a, String(b))) * (rising ? 1 : -1);
    });
  }

  /** @param {number} column */
  heading(column) {
    const { name, unit } = this.table.columns[column];
    const current = this.order.column === column;
    const sort = () => {
      this.order = { column, rising: current ? !this.order.rising : !unit };
      this.render();
      this.body.querySelectorAll("th")[column].querySelector("button")?.focus();
    };
    const made = element("th", "", button("", sort, name));
    if (current) made.setAttribute("aria-sort", this.order.rising ? "ascending" : "descending");
    return made;
  }

  /** @param {Entry} entry */
  line(entry) {
    const { table } = this;
    const [label, ...cells] = entry.cells.map((cell, column) =>
      cell === null ? "n/a" : typeof cell === "number" ? format[table.columns[column].unit](cell) : cell,
    );
    const show = () => {
      if (!this.show(table, entry))
        fill(first, element("span", "", label), element("small", "", " is not on the timeline"));
    };
    const first = element("td", "", table.kind ? button("jump", show, label) : label);
    const rest = cells.map((text, i) => {
      const cell = element("td", "", text);
      if (table.columns[i + 1].unit !== "share") return cell;
      cell.className = "meter";
      cell.style.backgroundSize = `${Number(entry.cells[i + 1]) * 100}% 60%`;
      return cell;
    });
    return element("tr", "", titled(first, entry.name || label), ...rest);
  }

  render() {
    const { table } = this;
    const tabs = this.tables.map((each, i) => {
      const open = () => {
        this.open(each);
        this.tabs.querySelectorAll("button")[i].focus();
      };
      const tab = button("", open, each.title, element("small", "", format.count(this.matches(each).length)));
      tab.setAttribute("aria-pressed", String(each === table));
      return tab;
    });
    fill(this.tabs, ...tabs);
    const entries = this.sorted();
    const hidden = entries.length - this.limit;
    const more = () => {
      this.limit += MORE_ROWS;
      this.render();
    };
    const head = element("thead", "", element("tr", "", ...table.columns.map((_, column) => this.heading(column))));
    const foot = [
      entries.length === 0 && "Nothing matches.",
      hidden > 0 &&
        button(
          "jump",
          more,
          hidden > MORE_ROWS ? `Show ${MORE_ROWS} more of ${format.count(hidden)}` : `Show ${hidden} more`,
        ),
      table.leftOut > 0 && ` The page leaves out the ${format.count(table.leftOut)} smallest.`,
    ];
    fill(
      this.body,
      element(
        "table",
        "",
        head,
        element("tbody", "", ...entries.slice(0, this.limit).map((entry) => this.line(entry))),
      ),
      foot.some(Boolean) && element("p", "faint", ...foot),
    );
  }
}
