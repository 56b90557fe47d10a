// Which slices a reader's text asks for: "BR", "BR · android", "country=BR, device=android" or "country BR".

const toTerms = (text) => text.normalize("NFKC").toLowerCase().split(/[\s,·=\u200e]+/u).filter(Boolean);
const toWords = (text) => text.split(/[^\p{L}\p{N}\p{M}]+/u).filter(Boolean);

// From the strictest way for a term to match a value to the loosest. A term takes the first that any value allows, so
// "Male" never gives Female, and "DE" gives desktop only where no value has the word DE.
const MATCHERS = [
  (pair, term) => pair.value === term,
  (pair, term) => toWords(term).length > 0 && ` ${pair.words} `.includes(` ${toWords(term).join(" ")} `),
  (pair, term) => pair.value.startsWith(term) || (toWords(term).length > 0 && ` ${pair.words}`.includes(` ${toWords(term).join(" ")}`)),
];

// `pairsByRow` has each row's keys and values. The result takes a text, and gives a test of a row.
function createSliceFilter(pairsByRow) {
  const distinct = new Map();
  const pairsOf = new Map();
  for (const [row, texts] of pairsByRow) {
    const own = texts.map(([keyText, valueText]) => {
      const [key, value] = [keyText, valueText].map((text) => toTerms(text).join(" "));
      const id = JSON.stringify([key, value]);
      if (!distinct.has(id)) distinct.set(id, { key, value, words: toWords(value).join(" ") });
      return distinct.get(id);
    });
    pairsOf.set(row, own);
  }
  const allPairs = [...distinct.values()];

  // The pairs that the first of the terms ask for, and how many terms that takes. A value may span several.
  function matchValue(terms, pairs) {
    for (const matches of MATCHERS) {
      for (let length = terms.length; length > 0; length -= 1) {
        const found = pairs.filter((pair) => matches(pair, terms.slice(0, length).join(" ")));
        if (found.length) return { found, length };
      }
    }
    return { found: [], length: 1 };
  }

  // The same, where the terms may start with the name of a key.
  function matchPair(terms) {
    const plain = matchValue(terms, allPairs);
    for (let keyLength = terms.length - 1; keyLength > 0; keyLength -= 1) {
      const key = terms.slice(0, keyLength).join(" ");
      const ofKey = allPairs.filter((pair) => pair.key === key || `${pair.key}:` === key);
      if (!ofKey.length) continue;
      const { found, length } = matchValue(terms.slice(keyLength), ofKey);
      if (found.length || plain.length <= keyLength) return { found, length: keyLength + length };
    }
    return plain;
  }

  return (text) => {
    const wanted = [];
    for (let terms = toTerms(text); terms.length; ) {
      const { found, length } = matchPair(terms);
      wanted.push(new Set(found));
      terms = terms.slice(length);
    }
    return (row) => wanted.every((pairs) => pairsOf.get(row).some((pair) => pairs.has(pair)));
  };
}
