// The story of a move, in words. It says only what the records show.
import { button, element, paragraph } from "./dom.js";
import { answerTo, missesBehind, treeAround } from "./fault.js";
import { bytesText, durationText, momentText, plural } from "./format.js";
import {
  isInMappedFile,
  kernelOf,
  nearest,
  placeBefore,
  policyName,
  seek,
  subjectOf,
} from "./history.js";
import { CAUSE, FLAG, HINT, KIND, MINUS_ONE, PLACE, POLICY, PROMPT, hasFrame } from "./trace.js";
import {
  beneficiaryOf,
  evictionOf,
  hintBefore,
  previousTenant,
  promptsOf,
  readFor,
  victimsFor,
  visitAround,
} from "./visit.js";
/** @import { Content } from "./dom.js" */
/** @import { Trace } from "./trace.js" */
/** @import { Visit } from "./visit.js" */

const SECTORS = 32;
const MOST_MISSES_NAMED = 8;

export class Narrator {
  /** @param {Trace} trace @param {(event: number) => void} [select] makes other moves links */
  constructor(trace, select) {
    this.trace = trace;
    this.events = trace.events;
    this.select = select;
  }

  /** @param {number} event */
  when(event) {
    return momentText(this.events.time[event]);
  }

  /** @param {number} from @param {number} to */
  between(from, to) {
    return durationText(this.events.time[to] - this.events.time[from]);
  }

  /** @param {number} event @returns {Content} */
  link(event, text = subjectOf(this.trace, event)) {
    const { select } = this;
    if (!select) return text;
    const title = subjectOf(this.trace, event);
    return Object.assign(
      button(text, () => select(event)),
      { title },
    );
  }

  /**
   * Names each allocation once: "blocks 1, 2 and 5 of a, and block 0 of b".
   * @param {number[]} events
   * @returns {Content[]}
   */
  links(events) {
    const { allocation, block } = this.events;
    return [...new Set(events.map((event) => allocation[event]))].flatMap((index, nth) => {
      const group = events.filter((event) => allocation[event] === index);
      const joint = nth ? ", and " : "";
      if (group.length === 1) return [joint, this.link(group[0])];
      const owner = this.trace.allocations[index];
      const numbers = group.flatMap((event, at) => [
        at === 0 ? "blocks " : at < group.length - 1 ? ", " : " and ",
        this.link(event, `${block[event] - (owner?.first ?? 0)}`),
      ]);
      return [joint, ...numbers, owner ? ` of ${owner.name}` : ""];
    });
  }

  /**
   * Of a miss or a CPU fault.
   * @param {number} event
   */
  touch(event) {
    const verb = this.events.flags[event] & FLAG.WRITE ? "write" : "read";
    return this.events.kind[event] === KIND.MISS
      ? `The kernel ${kernelOf(this.trace, event)} tried to ${verb} it at ${this.when(event)}, and faulted.`
      : `The CPU tried to ${verb} byte ${this.events.value[event]} of it at ${this.when(event)}, and faulted.`;
  }

  /**
   * The block that a prompt names, as a link to its latest event of these kinds.
   * @param {number} prompt
   * @param {number[]} kinds
   */
  prompter(prompt, ...kinds) {
    const event = nearest(this.trace, prompt, -1, ...kinds);
    return event < 0 ? subjectOf(this.trace, prompt) : this.link(event);
  }

  /** @param {number} predict @returns {Content[]} */
  batchWords(predict) {
    const { trace } = this;
    const misses = missesBehind(trace, predict);
    if (!misses.length) return ["The policy was answering a batch of faults."];
    const named = misses.slice(0, MOST_MISSES_NAMED).sort((one, other) => one - other);
    const answers = named.map((miss) => (answerTo(trace, miss) < 0 ? miss : answerTo(trace, miss)));
    const others = misses.length - named.length;
    const inTree = treeAround(trace, predict);
    return [
      inTree ? "In the same region of the tree, kernels" : "Kernels",
      " had just faulted on ",
      ...this.links(answers),
      others ? `, and on ${plural(others, "block")} further away.` : ".",
      inTree || misses.length === 1
        ? ""
        : " The policy was given these faults together, and does not say which of them mattered.",
    ];
  }

  /** A checked launch is recorded after the policies have prepared for it. @param {number} prompt */
  launchPreparedBy(prompt) {
    const { kind, flags, value } = this.events;
    if (flags[prompt] & FLAG.PLAIN) return "a plain launch";
    const launch = seek(
      this.trace,
      prompt,
      1,
      (event) =>
        kind[event] === KIND.LAUNCH &&
        !(flags[event] & FLAG.PLAIN) &&
        value[event] === value[prompt],
    );
    return launch < 0 ? "a kernel" : `the kernel ${kernelOf(this.trace, launch)}`;
  }

  /** What a policy was answering. @param {number} predict @returns {Content[]} */
  promptWords(predict) {
    const { trace } = this;
    const [prompt] = promptsOf(trace, predict);
    switch (this.events.cause[prompt]) {
      case PROMPT.MISS:
        return this.batchWords(predict);
      case PROMPT.HIT:
        return [
          `The kernel ${kernelOf(trace, prompt)} had just used `,
          this.prompter(prompt, KIND.UPLOAD),
          ".",
        ];
      case PROMPT.CPU_FAULT:
        return ["The CPU had just faulted on ", this.prompter(prompt, KIND.CPU_FAULT), "."];
      case PROMPT.ALLOCATION:
        return [`The program had just allocated the blocks from ${subjectOf(trace, prompt)} on.`];
      case PROMPT.REQUEST:
        return ["The program had just prefetched ", this.prompter(prompt, KIND.UPLOAD), "."];
      case PROMPT.LAUNCH:
        return [`The program had just launched the kernel ${kernelOf(trace, prompt)}.`];
      case PROMPT.PREPARE:
        return [`The program was about to start ${this.launchPreparedBy(prompt)}.`];
      default:
        return [
          "What prompted the policy is not known",
          trace.revision ? "." : ": the Ferry that wrote this trace did not record it.",
        ];
    }
  }

  /** @param {number} predict @returns {[Content[], Content[]]} */
  predictionCause(predict) {
    const policy = policyName(this.trace, this.events.cause[predict]);
    return [
      ["No kernel was waiting for it. ", ...this.promptWords(predict)],
      [`The ${policy} asked for it ahead of need, at ${this.when(predict)}.`],
    ];
  }

  /**
   * The standing advice, if any, that keeps a block on the host.
   * @param {number} event
   */
  adviceOn(event) {
    const { cause, value } = this.events;
    const preference = hintBefore(
      this.trace,
      event,
      HINT.PREFERRED_LOCATION,
      HINT.NO_PREFERRED_LOCATION,
    );
    if (cause[preference] === HINT.PREFERRED_LOCATION)
      return value[preference] === MINUS_ONE ? "it prefers the host" : "";
    const access = hintBefore(this.trace, event, HINT.ACCESSED_BY, HINT.NO_ACCESSED_BY);
    return cause[access] === HINT.ACCESSED_BY && value[access] !== MINUS_ONE
      ? "it is accessed by the device"
      : "";
  }

  /**
   * Who touched what, and who decided.
   * @param {Visit} visit
   * @returns {[Content[], Content[]]}
   */
  causeOf({ upload, trigger }) {
    const cause = this.events.cause[upload];
    if (cause === CAUSE.FAULT && trigger >= 0)
      return [
        [this.touch(trigger)],
        [
          `The ${policyName(this.trace, POLICY.PLACE)} let it migrate, rather than be used over the link.`,
        ],
      ];
    if (cause === CAUSE.EARLY_UPLOAD)
      return [
        ["The CPU had written it, and moved on to the blocks after it."],
        ["No policy: Ferry uploads such a block early, while frames are free."],
      ];
    if (trigger >= 0) return this.predictionCause(trigger);
    if (cause !== CAUSE.REQUEST) return [["The trace does not say."], ["The trace does not say."]];

    const hint = hintBefore(this.trace, upload, HINT.PREFETCH);
    const fresh = hint > nearest(this.trace, upload, -1, KIND.UPLOAD);
    const asked = fresh
      ? `The program prefetched it at ${this.when(hint)}.`
      : "The program needed it there, for a plain launch or by its advice.";
    return [[asked], ["No policy: it was the program's request."]];
  }

  /**
   * Frames are freed ahead of need, so a block seldom gets the frame of its own victim.
   * @param {number} upload
   * @returns {Content[]}
   */
  roomFor(upload) {
    const { trace } = this;
    const { value, block } = this.events;
    const tenant = previousTenant(trace, upload);
    const victims = victimsFor(trace, upload);
    const freedBy = evictionOf(trace, tenant);
    const frame = `frame ${value[upload]}`;
    let took = `It took ${frame}, which was free.`;
    if (tenant && block[tenant.upload] === block[upload] && tenant.release < 0)
      took = `It still had ${frame}.`;
    else if (victims.includes(freedBy)) took = `It took ${frame}, which was freed that way.`;
    else if (freedBy >= 0) took = `It took ${frame}, which another eviction had freed.`;
    if (!victims.length) return [`Nothing. ${took}`];
    const policy = policyName(trace, POLICY.EVICT);
    return [
      `While it waited for a frame, the ${policy} evicted `,
      ...this.links(victims),
      `. ${took}`,
    ];
  }

  /** @param {number} event */
  fileOf(event) {
    return isInMappedFile(this.trace, event) ? "its file" : "the spill file";
  }

  /** @param {Visit} visit @returns {Content[]} */
  copyOf({ upload, arrived }) {
    if (!(this.events.flags[upload] & FLAG.COPY))
      return [`It got its frame at ${this.when(upload)}. No bytes had to be copied.`];
    const end =
      arrived < 0
        ? "the records end before it arrives"
        : `arrived ${this.between(upload, arrived)} later`;
    const copy = `${bytesText(this.trace.blockSize)} set out at ${this.when(upload)}, and ${end}.`;
    const read = readFor(this.trace, upload);
    const file = this.fileOf(upload);
    if (read >= 0)
      return ["It was ", this.link(read, `read from ${file}`), ` at ${this.when(read)}. ${copy}`];
    const inFile = placeBefore(this.trace, this.events.block[upload], upload) === PLACE.FILE;
    return [inFile ? `It was in ${file}. ${copy}` : copy];
  }

  /** @param {Visit} visit */
  useOf({ upload, uses, givenUp, recall, recalled }) {
    const { time, value } = this.events;
    if (uses.length) {
      const launches = new Set(uses.map((use) => this.events.launch[use])).size;
      const touched = [...uses, ...givenUp, recall].reduce((bits, event) => bits | value[event], 0);
      const sectors = (touched >>> 0).toString(2).replaceAll("0", "").length;
      return (
        `Yes, by ${plural(launches, "launch", "launches")}: first by ${kernelOf(this.trace, uses[0])} at ${this.when(uses[0])}.` +
        (sectors ? ` Kernels touched ${sectors} of its ${SECTORS} parts.` : "")
      );
    }
    const end = time[recalled] ?? Infinity;
    if (
      this.trace.launches.some(
        ({ plain, start, length }) => plain && start <= end && start + length >= time[upload],
      )
    )
      return "Unknown: a plain launch ran meanwhile, and those do not report what they use.";
    return recalled < 0
      ? "Not by the end of the records."
      : "No: it left before any kernel was heard to use it.";
  }

  /** @param {number} evict @returns {Content[]} */
  evictionWords(evict) {
    const { value, block } = this.events;
    const evicted = `The ${policyName(this.trace, POLICY.EVICT)} evicted it at ${this.when(evict)}, `;
    const upload = beneficiaryOf(this.trace, evict);
    if (upload >= 0) return [`${evicted}to make room for `, this.link(upload), "."];
    return value[evict] === MINUS_ONE || value[evict] === block[evict]
      ? [`${evicted}to have a frame free.`]
      : [`${evicted}for a waiting block that then did not come.`];
  }

  /** @param {Visit} visit @param {number} left */
  whyHostTook({ upload, cpuFault }, left) {
    const { allocation, time } = this.events;
    if (cpuFault >= 0) return this.touch(cpuFault);
    return this.trace.allocations[allocation[upload]]?.freed <= time[left]
      ? `The program freed it, and it left at ${this.when(left)}.`
      : `The host took it back at ${this.when(left)} without a fault: by a hint, or reading ahead of the CPU.`;
  }

  /** @param {Visit} visit @returns {Content[]} */
  departureOf(visit) {
    const { recall, recalled, downloaded, release, next } = visit;
    if (recalled < 0 && release < 0)
      return [
        recall < 0
          ? "It stayed to the end of the records."
          : `It was asked to leave at ${this.when(recall)}, and the records end before it does.`,
      ];
    const left = recalled < 0 ? release : recalled;
    const evict = evictionOf(this.trace, visit);
    const copied =
      downloaded < 0
        ? " Nothing had to be copied back."
        : ` ${bytesText(this.trace.blockSize)} was copied back.`;
    /** @type {Content[]} */
    const words = [];
    if (this.events.cause[left] !== CAUSE.EVICTION) {
      words.push(this.whyHostTook(visit, left), copied);
      if (release < 0) words.push(" The device kept its copy.");
      if (evict >= 0) words.push(" For a while, both sides had it. ", ...this.evictionWords(evict));
    } else if (evict >= 0) {
      words.push(...this.evictionWords(evict), copied);
    } else {
      const outcome = next < 0 ? "was not completed" : "was given up, because it was needed again";
      words.push(
        `Kernels let go of it at ${this.when(left)}, for an eviction that ${outcome}.`,
        copied,
      );
    }
    if (next >= 0)
      words.push(" It ", this.link(next, "came back"), ` ${this.between(left, next)} later.`);
    return words;
  }

  /** @param {Visit} visit */
  attemptsOn({ givenUp }) {
    if (!givenUp.length) return "";
    const first = this.when(givenUp[0]);
    const when = givenUp.length > 1 ? `${plural(givenUp.length, "time")}, first at` : "at";
    return ` During its stay, Ferry tried to take it off the device ${when} ${first}, but gave up because kernels were using it.`;
  }

  /** @param {number} stored */
  tellStore(stored) {
    const { value, place } = this.events;
    const [when, file] = [this.when(stored), this.fileOf(stored)];
    const needless = isInMappedFile(this.trace, stored)
      ? "it had not changed since it was read from its file"
      : "it was all zeros, or had not changed since it was read from the spill file";
    const what = value[stored]
      ? `It left host memory at ${when}, and ${bytesText(value[stored])} was written to ${file}.`
      : `Its copy in host memory was dropped at ${when}. No write was needed, because ${hasFrame(place[stored]) ? "the device has the block" : needless}.`;
    return {
      title: value[stored] ? `Written to ${file}` : "Dropped from host memory",
      chapters: { "What happened": [what] },
    };
  }

  /** @param {number} loaded */
  tellLoad(loaded) {
    const bytes = this.events.value[loaded];
    const [when, file] = [this.when(loaded), this.fileOf(loaded)];
    const again = nearest(this.trace, loaded, -1, KIND.STORED, KIND.LOADED) >= 0;
    const upload = nearest(this.trace, loaded, 1, KIND.UPLOAD);
    const sent = upload >= 0 && readFor(this.trace, upload) === loaded;
    const what = bytes
      ? `${bytesText(bytes)} was read from ${file} into host memory at ${when}.`
      : `It got its place in host memory at ${when}. No bytes had to be read.`;
    const onward = sent ? [" It later went ", this.link(upload, "to the device"), "."] : [];
    const first = bytes ? `First read from ${file}` : "Into host memory";
    return {
      title: again ? "Back into host memory" : first,
      chapters: { "What happened": [what, ...onward] },
    };
  }

  /** @param {Visit} visit */
  departureTitle({ recalled, release }) {
    const { cause, place } = this.events;
    if (release >= 0) return place[release] === PLACE.FILE ? "Off the device" : "Back to the host";
    return recalled < 0 || cause[recalled] === CAUSE.EVICTION
      ? "Asked to leave"
      : "Back to the host";
  }

  /** @param {number} remote */
  whyRemote(remote) {
    const advice = this.adviceOn(remote);
    return advice
      ? `The program's advice: ${advice}.`
      : `The ${policyName(this.trace, POLICY.PLACE)} chose so, unless the CPU was using the block or no frame could be freed.`;
  }

  /**
   * @param {number} event
   * @returns {{title: string, chapters: Record<string, Content[]>, miss: number, start: number,
   *   end: number}}
   */
  tell(event) {
    const { trace } = this;
    const { kind, time } = this.events;
    const subject = subjectOf(trace, event);
    const brief = { miss: -1, start: time[event], end: time[event] };
    if (kind[event] === KIND.REMOTE) {
      const miss = nearest(trace, event, -1, KIND.MISS);
      const chapters = {
        "Who touched it": [miss < 0 ? "The trace does not say." : this.touch(miss)],
        "Who decided": [this.whyRemote(event)],
        "What was evicted for it": ["Nothing: it stayed on the host."],
      };
      return { ...brief, title: `Used over the link: ${subject}`, chapters, miss };
    }
    if (kind[event] === KIND.STORED || kind[event] === KIND.LOADED) {
      const { title, chapters } =
        kind[event] === KIND.STORED ? this.tellStore(event) : this.tellLoad(event);
      return { ...brief, title: `${title}: ${subject}`, chapters };
    }
    const visit = visitAround(trace, event);
    if (!visit) {
      const touched =
        kind[event] === KIND.MISS || kind[event] === KIND.CPU_FAULT
          ? this.touch(event)
          : "The trace does not say.";
      return {
        ...brief,
        title: `Not moved yet: ${subject}`,
        chapters: { "Who touched it": [touched] },
      };
    }

    const { upload, trigger } = visit;
    const [touched, decided] = this.causeOf(visit);
    const leaving = kind[event] === KIND.EVICT || (visit.recall >= 0 && event >= visit.recall);
    const arrival = {
      [leaving ? "Why it had come" : "Who touched it"]: touched,
      "Who decided": decided,
      "What was evicted for it": this.roomFor(upload),
      "The copy": this.copyOf(visit),
      "Was it used?": [this.useOf(visit)],
    };
    const departure = { "Why it left": [...this.departureOf(visit), this.attemptsOn(visit)] };
    return {
      title: `${leaving ? this.departureTitle(visit) : "To the device"}: ${subject}`,
      chapters: leaving ? { ...departure, ...arrival } : { ...arrival, ...departure },
      miss: kind[trigger] === KIND.PREDICT ? (missesBehind(trace, trigger)[0] ?? -1) : trigger,
      start: time[upload],
      end: time[visit.release] ?? time[visit.next] ?? Math.min(trace.duration, trace.detailEnd),
    };
  }
}

/** @param {string} title @param {Record<string, Content[]>} chapters */
export function storyElements(title, chapters) {
  return [
    element("h3", "", title),
    ...Object.entries(chapters).flatMap(([heading, words]) => [
      element("h4", "", heading),
      paragraph(...words),
    ]),
  ];
}
