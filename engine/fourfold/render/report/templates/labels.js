// Labels that fit their axis and can still be told apart.

const textRuler = document.createElement("canvas").getContext("2d");

function measureLabel(text, font) {
  textRuler.font = font;
  return textRuler.measureText(text).width;
}

const countShared = (first, second) => {
  const index = first.findIndex((character, position) => character !== second[position]);
  return index < 0 ? first.length : index;
};

// Ways to cut a label to `length` characters. `differsAt` is where it first differs from the label most like it.
const CUTS = [
  (characters, length) => [...characters.slice(0, Math.ceil(length / 2)), "…", ...characters.slice(characters.length - Math.floor(length / 2))],
  (characters, length) => ["…", ...characters.slice(-length)],
  (characters, length) => [...characters.slice(0, length), "…"],
  (characters, length, differsAt) => {
    const start = Math.max(differsAt - Math.floor(length / 3), 0);
    return [start ? "…" : "", ...characters.slice(start, start + length), start + length < characters.length ? "…" : ""];
  },
];

// Shorten those that are too wide, by the first cut that leaves the most of them distinct.
function fitLabels(labels, width, font) {
  if (labels.every((label) => measureLabel(label, font) <= width)) return labels;
  const split = labels.map((label) => [...label]);
  const attempts = CUTS.map((cut) =>
    split.map((characters, index) => {
      const differsAt = Math.max(0, ...split.map((other, position) => (position === index ? 0 : countShared(characters, other))));
      let text = labels[index];
      for (let length = characters.length - 1; length > 0 && measureLabel(text, font) > width; length -= 1) {
        text = cut(characters, length, differsAt).join("");
      }
      return text;
    }),
  );
  return attempts.reduce((best, attempt) => (new Set(attempt).size > new Set(best).size ? attempt : best));
}
