// The answers at the top of the page: where a step's time goes, and the findings.

import { byId, link, make, note } from "#dom";
import { goTo } from "#navigation";
import { fitsLabel } from "#query";
import { labelOf } from "#rows";
import { state, update, watch } from "#state";
import { TableView, queryOf } from "#tables";

/**
 * Returns a function that gives a link to each finding about a span.
 * @param {Model} model @returns {(span: Span) => HTMLElement[]}
 */
export function showAnswers(model) {
  const { overview, startUp, findings, warnings } = model.summary;
  /** The answers are about the steady steps, whatever the panels add up. @param {Query} query */
  const follow = (query) => {
    update({ selection: null, scope: "steps" });
    goTo(model, query);
  };
  if (overview) {
    const table = new TableView(overview, { follow });
    byId("overview").append(table.element, note(startUp));
    watch(["held"], () => {
      const label = state.held && labelOf(model, state.held);
      table.mark((row) => !!label && fitsLabel(queryOf(row) ?? {}, label));
    });
  }
  const shown = findings.map(({ evidence, line, advice, subject }) => {
    const [title] = evidence.split(":");
    const button = link(title, () => follow(subject));
    const claim = make("p", {}, button, evidence.slice(title.length));
    const place = line ? make("p", { className: "code" }, line) : "";
    byId("findings").append(make("div", { className: "finding" }, claim, place, note(advice)));
    return { title, subject, button };
  });
  if (findings.length === 0) byId("findings").append(make("p", {}, "There are no findings."));
  if (warnings.length === 0) byId("findings").append(note("Nothing was lost: the recording has every event."));
  if (model.summary.isMeasured)
    byId("findings").append(
      note("Measuring held the program up, so its idle time and its calls' times are not its own."),
    );

  return (span) => {
    const fitting = shown.filter(({ subject }) => fitsLabel(subject, labelOf(model, span)));
    return fitting.map(({ title, button }) => link(title, () => button.focus()));
  };
}
