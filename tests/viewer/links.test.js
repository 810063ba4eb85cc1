// Reads every story of real runs, and checks each link against the story at its other end.
import assert from "node:assert/strict";
import { writeFileSync } from "node:fs";
import { test } from "node:test";
import { fileURLToPath } from "node:url";
import { typeKeys, useBrowser } from "./browser.js";
import { GPU_RUN, REWRITTEN_RUN, kindsIn, record } from "./traces.js";

const open = useBrowser();
const MOVES = ["upload", "recall", "remote", "stored", "loaded"];

/** In the page. Each link has the story that it leads to, and the stories that lead back. */
function readStories(count) {
  const panel = document.querySelector(".story");
  // Nothing need be laid out meanwhile.
  document.body.hidden = true;
  const read = () => {
    const title = panel.querySelector("h3").textContent;
    const headings = [...panel.querySelectorAll("h4")];
    const chapters = Object.fromEntries(
      headings.map((heading) => [heading.textContent, heading.nextSibling.textContent]),
    );
    const subject = title.slice(title.indexOf(": ") + 2);
    const identity = `${subject}: ${chapters["The copy"] ?? chapters["What happened"]}`;
    const buttons = [...panel.querySelectorAll(".link")].map((node) => ({
      node,
      chapter: node.parentNode.previousSibling.textContent,
    }));
    return { story: { title, subject, identity, chapters }, buttons };
  };
  const follow = ({ node }) => (node.click(), read());

  const moves = Array.from({ length: count }, () => {
    document.dispatchEvent(new KeyboardEvent("keydown", { key: "n" }));
    return read();
  });
  const stories = moves.map(({ story, buttons }) => ({
    ...story,
    links: buttons.map((button) => {
      const far = follow(button);
      const back = far.buttons
        .filter(({ node }) => node.title === story.subject)
        .map((other) => `${other.chapter}: ${follow(other).story.identity}`);
      const { textContent: text, title: names } = button.node;
      return { chapter: button.chapter, text, names, far: far.story, back };
    }),
  }));
  document.body.hidden = false;
  return JSON.stringify(stories);
}

/** Returns the kind of link. */
function checkLink(story, { chapter, text, names, far, back }) {
  const context = JSON.stringify({ story: { ...story, links: undefined }, text, far }, null, 1);
  const leadsBack = (from) => assert.ok(back.includes(`${from}: ${story.identity}`), context);
  assert.equal(far.subject, names, context);
  if (text === "came back") {
    assert.ok(far.subject === story.subject && far.identity !== story.identity, context);
    assert.match(far.title, /^To the device/, context);
    return "return";
  }
  if (chapter === "The copy" || chapter === "What happened") {
    leadsBack(chapter === "The copy" ? "What happened" : "The copy");
    return "file";
  }
  assert.notEqual(far.subject, story.subject, context);
  if (chapter === "What was evicted for it" || chapter === "Why it left") {
    leadsBack(chapter === "Why it left" ? "What was evicted for it" : "Why it left");
    return "eviction";
  }
  // A block that prompted a prefetch had been used, or had faulted, by then.
  const words = story.chapters[chapter];
  if (words.includes("had just used")) {
    assert.match(far.chapters["Was it used?"], /^Yes/, context);
    return "prefetch for a hit";
  }
  assert.match(words, /had just faulted on/, context);
  if (words.includes("region of the tree")) {
    const [here, there] = [story, far].map(({ subject }) =>
      subject.replace(/\d+/, (block) => Math.floor(block / 32)),
    );
    assert.equal(here, there, `a prefetch is put down to another region: ${context}`);
  }
  return "prefetch";
}

function checkWords({ title, chapters }) {
  const text = [title, ...Object.values(chapters)].join("\n");
  assert.doesNotMatch(text, /undefined|NaN|nothing was|is not known\./);
  assert.ok(!text.includes("evicted it") || !text.includes("kept its copy"), text);
}

function histogramRun() {
  writeFileSync("bytes", Buffer.alloc(6 * 2 ** 20, "ferry"));
  const settings = { FERRY_BUDGET: "1M", FERRY_HOST_BUDGET: "2M", FERRY_BLOCK_SIZE: "64K" };
  return record("histogram.trace", "histogram", settings, "bytes");
}

const stencil = (name, settings) => record(name, "stencil", { FERRY_BUDGET: "2M", ...settings });
const nvidia = stencil("nvidia.trace", { FERRY_PRESET: "nvidia" });
const released = fileURLToPath(new URL("../trace/version-1.trace", import.meta.url));
/** With the kinds of link that each has, however its moves were timed. */
const RUNS = [
  ["the default policies", stencil("default.trace"), []],
  ["the nvidia preset", nvidia, ["prefetch", "return"]],
  ["a spill file", stencil("spill.trace", { FERRY_HOST_BUDGET: "1M" }), []],
  ["a mapped file", histogramRun(), ["file"]],
  ["a trace of version 1", released, ["eviction", "return"]],
  ["a GPU", GPU_RUN, ["eviction", "prefetch", "return"]],
  ["rewritten kernels", REWRITTEN_RUN, ["eviction"]],
];

for (const [name, trace, expected] of RUNS) {
  test(`the stories of ${name} agree with each other`, (context) => {
    const moves = kindsIn(trace).filter((kind) => MOVES.includes(kind)).length;
    return open([trace], async (page) => {
      const stories = JSON.parse(await page.evaluate(readStories, moves));
      stories.forEach(checkWords);
      const kinds = stories.flatMap((story) => story.links.map((link) => checkLink(story, link)));
      context.diagnostic(`${stories.length} stories, ${kinds.length} links`);
      assert.ok(new Set(stories.map(({ identity }) => identity)).size > 10);
      for (const kind of expected) assert.ok(kinds.includes(kind), `no ${kind} link was checked`);
    });
  });
}

test("each fault's count of prefetched blocks is that of its drawn tree", () => {
  const faults = kindsIn(nvidia).filter((kind) => kind === "miss").length;
  return open([nvidia], async (page) => {
    const keys = `nf4${"n".repeat(faults)}`;
    const steps = (await typeKeys(page, keys, ".step")).slice(-faults - 1);
    const counts = steps.map((step) => {
      const said = Number(/asked for (\d+)/.exec(step)?.[1] ?? 0);
      assert.equal(/[▲✓·+]+(?=Blocks)/.exec(step)[0].split("+").length - 1, said, step);
      return said;
    });
    assert.ok(counts.some(Boolean));
  });
});
