// Makes the cells of the tables that the page adds up itself.

import { queryOfProcess } from "#query";
import * as units from "#units";

/** @param {string} text @param {Query | null} subject @returns {Cell} */
export const textCell = (text, subject = null) => ({ text, number: null, subject });

/** @param {number} number @param {string} text @param {Query | null} subject @returns {Cell} */
export const numberCell = (number, text, subject = null) => ({ text, number, subject });

/** @param {number} time */
export const timeCell = (time) => (time > 0 ? numberCell(time, units.time(time)) : textCell("-"));

/** @param {number} part @param {number} whole */
export const shareCell = (part, whole) => numberCell(part / (whole || 1), units.share(part, whole));

/** @param {number} count */
export const countCell = (count) => numberCell(count, String(count));

/** @param {number} value @param {string} [unit] */
export const readingCell = (value, unit) => numberCell(value, units.reading(value, unit));

/** Returns the cell that names a process, and sorts by its rank. @param {Process} process @returns {Cell} */
export const processCell = (process) => ({
  text: process.name,
  number: process.rank,
  subject: queryOfProcess(process),
});

/** @param {string} topic @param {string[]} headings @param {Cell[][]} rows @param {string | null} footnote @returns {Table} */
export function selectionTable(topic, headings, rows, footnote = null) {
  return { title: `${topic}, in the selection`, headings, rows, footnote };
}
