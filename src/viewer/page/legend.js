// What the map's colours and marks mean.
import { element, swatch } from "./dom.js";
import { PLACE, PLACES } from "./trace.js";

export const LEGEND = [
  PLACE.HOST,
  PLACE.DEVICE,
  PLACE.BOTH,
  PLACE.REMOTE,
  PLACE.MOVING,
  PLACE.FILE,
  PLACE.UNTOUCHED,
].map((place) => PLACES[place]);
export const MARKS = "Up close: ▲ GPU fault, ● CPU fault";

export function legendItems() {
  const places = LEGEND.map(({ colour, name, meaning }) =>
    Object.assign(element("li", "", swatch(colour), name), { title: meaning }),
  );
  return [...places, element("li", "note", MARKS)];
}
