// Runs in a page whose frames are reports, and leaves what it found in the title.
const overlap = (a, b) =>
  Math.min(a.right, b.right) - Math.max(a.left, b.left) > 1 && Math.min(a.bottom, b.bottom) - Math.max(a.top, b.top) > 3;

function faults(svg) {
  const frame = svg.getBoundingClientRect();
  const texts = [...svg.querySelectorAll("text")].map((text) => {
    const { a, b } = text.getScreenCTM();
    const pixels = parseFloat(text.style.fontSize) * Math.hypot(a, b);
    return { words: text.textContent, box: text.getBoundingClientRect(), pixels, slanted: Math.abs(a * b) > 0.01 };
  });
  const level = texts.filter((text) => !text.slanted);
  const outside = ({ box }) =>
    box.left < frame.left - 2 || box.right > frame.right + 2 || box.top < frame.top - 2 || box.bottom > frame.bottom + 2;
  return [
    ...texts.filter(outside).map((text) => `cut off: ${text.words}`),
    ...texts.filter((text) => !(text.pixels >= 10)).map((text) => `too small: ${text.words}`),
    ...level.filter((a) => level.some((b) => a !== b && overlap(a.box, b.box))).map((text) => `overlaps: ${text.words}`),
  ];
}

onload = () => {
  const found = {};
  for (const { name, contentDocument: page } of document.querySelectorAll("iframe")) {
    const all = (selector) => [...page.querySelectorAll(selector)];
    found[name] = {
      plots: all("figure:has(svg path) h2").map((heading) => heading.textContent),
      labels: all("svg text").map((text) => text.textContent),
      cells: all("td:first-child").map((cell) => cell.textContent),
      foreign: all("script, img, iframe, a, foreignObject").length,
      links: all("*").flatMap((node) => [...node.attributes].filter((at) => /href|src/.test(at.name)).map((at) => at.value.slice(0, 5))),
      faults: all("svg").flatMap(faults),
      scrollsSideways: page.documentElement.scrollWidth > page.documentElement.clientWidth,
    };
  }
  document.title = encodeURIComponent(JSON.stringify(found));
};
