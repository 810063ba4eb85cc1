// Real traces, and made-up ones that are written from the description in docs/trace.md.
import { execFileSync } from "node:child_process";
import { readFileSync, writeFileSync } from "node:fs";
import { fileURLToPath } from "node:url";

export const BLOCK = 65536;
export const MS = 1e6;
// prettier-ignore
const KINDS = [
  "", "setting", "allocate", "free", "label", "hint", "launch", "argument", "launchEnd", "batch",
  "miss", "hit", "cpuFault", "predict", "remote", "evict", "upload", "uploaded", "download",
  "downloaded", "recalled", "release", "stored", "loaded", "recall", "prompt", "time",
];
export const [PREDICTION, REQUEST, FAULT, EVICTION, HOST] = [2, 3, 4, 6, 7];
export const [MISS, HIT, CPU_FAULT, ALLOCATION, PREFETCH, LAUNCH, PREPARE] = [1, 2, 3, 4, 5, 6, 7];
export const [WRITE, COPY, UNUSED, PLAIN, MAPPED] = [1, 4, 8, 16, 64];

export class Recording {
  constructor({
    frames = 4,
    backend = "emulated",
    device = "emulated device",
    blocks = 2 ** 20,
    blockSize = BLOCK,
    revision = 1,
  } = {}) {
    this.bytes = Buffer.alloc(2 ** 26);
    this.bytes.write("\x89Ferry\r\n", "latin1");
    this.size = revision ? 176 : 168;
    this.bytes[168] = revision;
    [1, this.size, blockSize, blocks, frames].forEach((field, at) =>
      this.bytes.writeUInt32LE(field, 8 + 4 * at),
    );
    this.bytes.write(backend, 40, 16);
    this.bytes.write(device, 56, 112);
    this.blockSize = blockSize;
    this.time = 0;
    this.records = 0;
  }

  /** In milliseconds. */
  at(time) {
    this.time = Math.round(time * MS);
    return this;
  }

  add(kind, block = 0, { cause = 0, flags = 0, count = 0, launch = 0, value = 0, text } = {}) {
    const { bytes, size } = this;
    bytes.writeBigUInt64LE(BigInt(this.time), size);
    bytes[size + 8] = kind === "end" ? 255 : KINDS.indexOf(kind);
    bytes[size + 9] = cause;
    bytes.writeUInt16LE(flags | (text ? 0x8000 : 0), size + 10);
    bytes.writeUInt32LE(block, size + 12);
    bytes.writeUInt32LE(count, size + 16);
    bytes.writeUInt32LE(launch, size + 20);
    bytes.writeBigInt64LE(BigInt(value), size + 24);
    this.size += 32;
    this.records++;
    if (text) {
      const length = Buffer.from(text).copy(bytes, this.size + 2);
      bytes.writeUInt16LE(length, this.size);
      this.size += Math.ceil((2 + length) / 8) * 8;
    }
    return this;
  }

  allocate(block, count, label) {
    return this.add("allocate", block, { count }).add("label", block, {
      value: block * this.blockSize,
      text: label,
    });
  }

  cpuFault(block, flags = 0) {
    return this.add("cpuFault", block, { flags, value: block * this.blockSize + 12 });
  }

  /** The prefetch policy asks for `blocks`, when it is told of `prompters`. */
  predict(blocks, cause, prompters = [0], fields = {}) {
    for (const block of prompters) this.add("prompt", block, { cause, ...fields });
    for (const block of blocks) this.add("predict", block, { cause: 1, count: prompters.length });
    return this;
  }

  upload(block, cause, frame) {
    return this.add("upload", block, { cause, flags: COPY, value: frame });
  }

  /** Of a clean block. */
  evict(block, needy, flags = 0) {
    const cause = EVICTION;
    this.add("evict", block, { value: needy }).add("recall", block, { cause });
    return this.add("recalled", block, { cause, flags }).add("release", block, { cause });
  }

  save(path, whole = true) {
    if (whole) this.add("end");
    writeFileSync(path, this.bytes.subarray(0, this.size));
    return path;
  }
}

/**
 * 100 ms, in which the blocks of "weights" (0 to 7) and "scratch" (100 to 101) visit every place.
 * The tree prefetches block 3, which is evicted unused to make room for block 4.
 */
export function smallRun({ weights = "weights", kernel = "forward", ...header } = {}) {
  const run = new Recording(header);
  const [launch, write] = [1, { launch: 1, flags: WRITE }];
  for (const text of ["FERRY_EVICT=lru", "FERRY_PREFETCH=tree", "FERRY_PLACE=always"])
    run.add("setting", 0, { text });
  run.allocate(0, 8, weights).allocate(100, 2, "scratch");
  for (const block of [0, 1, 2, 3, 4, 5, 6]) run.at(5).cpuFault(block, WRITE);
  run.add("hint", 5, { cause: 3, count: 1, value: -1 });
  run.at(10).add("launch", 0, { launch, text: kernel }).add("batch", 0, { count: 3 });
  run.add("miss", 0, { launch }).add("miss", 1, write).add("miss", 2, { launch });
  run.predict([3], MISS, [0, 1, 2]);
  for (const block of [0, 1, 2]) run.at(12).upload(block, FAULT, block);
  run.upload(3, PREDICTION, 3);
  for (const block of [0, 1, 2, 3]) run.at(20).add("uploaded", block);
  run.at(21).add("hit", 0, { launch, value: 0xf }).add("hit", 1, { launch });
  run.at(40).add("batch", 0, { count: 2 }).add("hit", 2, { launch });
  run.add("miss", 4, write).add("miss", 5, { launch }).add("remote", 5);
  run.at(41).evict(3, 4, UNUSED).at(44).upload(4, FAULT, 3).at(50).add("uploaded", 4);
  run.at(52).add("hit", 4, { launch }).at(60).add("launchEnd", 0, { launch });
  run.add("stored", 6, { value: BLOCK }).add("free", 100, { count: 2 });
  run.at(70).cpuFault(1).add("recall", 1, { cause: HOST }).add("download", 1, { cause: HOST });
  run.at(74).add("downloaded", 1).add("recalled", 1, { cause: HOST });
  return run.at(100);
}

/** A loop over `blocks` with a budget of half as many, one fault every 10 µs. */
export function thrashingRun(records, blocks) {
  const frames = blocks / 2;
  const run = new Recording({ frames }).allocate(0, blocks, "loop");
  for (let fault = 0; run.records < records; fault++) {
    const [block, launch] = [fault % blocks, Math.floor(fault / blocks) + 1];
    run.at(fault / 100);
    if (!block && fault) run.add("launchEnd", 0, { launch: launch - 1 });
    if (!block) run.add("launch", 0, { launch, text: "sweep" });
    run.add("batch", 0, { count: 1 }).add("miss", block, { launch });
    if (fault >= frames) run.evict((fault - frames) % blocks, block);
    run.upload(block, FAULT, fault % frames).at((fault + 1) / 100);
    run.add("uploaded", block).add("hit", block, { launch });
  }
  return run;
}

/** Runs an example on the emulated device. */
export function record(path, example, settings, ...parameters) {
  const env = { FERRY_BACKEND: "emulated", FERRY_TRACE: path, FERRY_SPILL_DIR: ".", ...settings };
  execFileSync(`${process.env.EXAMPLES}/${example}`, parameters, { env, stdio: "pipe" });
  return path;
}

const kept = (name) => fileURLToPath(new URL(name, import.meta.url));
/** From an H200: examples/stencil, with FERRY_BUDGET=16M. */
export const GPU_RUN = kept("h200-stencil.trace");
/**
 * From an H200: ordinary kernels that fill 24 MiB and double it three times, under
 * `ferry run --all --checked --budget 16M`, with FERRY_EVICT=lru.
 */
export const REWRITTEN_RUN = kept("h200-rewritten.trace");

/** The kind of each record in a trace. */
export function kindsIn(path) {
  const bytes = readFileSync(path);
  const kinds = [];
  for (let at = bytes.readUInt32LE(12); at < bytes.length;) {
    kinds.push(KINDS[bytes[at + 8]]);
    const hasText = bytes.readUInt16LE(at + 10) & 0x8000;
    at += 32 + (hasText ? Math.ceil((2 + bytes.readUInt16LE(at + 32)) / 8) * 8 : 0);
  }
  return kinds;
}
