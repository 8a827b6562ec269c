// Runs Perfetto's trace processor as its web page would, in a worker.
// Usage: node trace_processor.cjs FOLDER < REQUESTS > RESPONSES

const { readFileSync } = require("node:fs");
const { runInNewContext } = require("node:vm");

const fileOfPerfetto = (name) => readFileSync(`${process.argv[2]}/${name}`);

const worker = {
  ...{ URL, TextDecoder, TextEncoder, Uint8Array, crypto, performance, setTimeout, clearTimeout },
  console: { ...console, log() {}, warn() {} },
  location: { href: "http://localhost/" },
  WorkerGlobalScope: class {},
  // It fetches its WebAssembly with this.
  XMLHttpRequest: class {
    open(_method, name) {
      this.response = fileOfPerfetto(name);
    }
    send() {}
  },
};
worker.self = worker;
runInNewContext(fileOfPerfetto("engine_bundle.js").toString(), worker);

const port = { postMessage: (bytes) => process.stdout.write(bytes) };
worker.onmessage({ data: port });
// With nothing left to do, it has finished starting.
process.once("beforeExit", () => port.onmessage({ data: new Uint8Array(readFileSync(0)) }));
