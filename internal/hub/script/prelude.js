// This function runs before the script. It defines the globals tools and console for the script, and talaria
// for engine.go. A script that tampers with them can only confuse itself, since the parent checks each message.
(function (outputBytes) {
  "use strict";

  const { sendCall, sendMedia, sendLog, sendReturn, sendThrow, hasLongInteger } = globalThis;
  for (const name of ["sendCall", "sendMedia", "sendLog", "sendReturn", "sendThrow", "hasLongInteger"]) {
    delete globalThis[name];
  }

  // An integer that a number can't hold exactly is read as a BigInt, and is written as a JSON number again.
  const { parse, stringify, rawJSON } = JSON;
  function keepExact(key, value, context) {
    const isRounded = typeof value === "number" && !Number.isSafeInteger(value) && /^-?\d+$/.test(context.source);
    return isRounded ? BigInt(context.source) : value;
  }
  function parseExact(text, reviver) {
    // A reviver is slow, so it is used only for a text that may need it.
    return parse(text, reviver ?? (hasLongInteger(String(text)) ? keepExact : undefined));
  }
  JSON.parse = parseExact;
  BigInt.prototype.toJSON = function () {
    return rawJSON(this.toString());
  };

  // The calls that have no answer yet, by id.
  const pending = new Map();
  // The calls that failed before anything awaited them.
  const failed = [];

  // The engine does not report a rejection that nothing handles, so a call's promise notes whether anything does.
  class CallPromise extends Promise {
    static [Symbol.species] = Promise;
    then(onResult, onError) {
      this.isAwaited = true;
      return super.then(onResult, onError);
    }
  }

  function callTool(name, args, raw) {
    // The error is made now, so that its stack has the line of the call.
    const error = new Error();
    const id = sendCall(name, stringify(args ?? {}) ?? "null", raw);
    const call = { ...CallPromise.withResolvers(), error };
    pending.set(id, call);
    return call.promise;
  }

  function settle(line) {
    const answer = parseExact(line);
    const { promise, resolve, reject, error } = pending.get(answer.id);
    pending.delete(answer.id);
    if (answer.error === undefined) {
      resolve(answer.value);
    } else {
      error.message = answer.error;
      reject(error);
      if (!promise.isAwaited) failed.push({ promise, reason: answer.error });
    }
  }

  globalThis.tools = new Proxy({}, {
    get(target, name) {
      // The language itself looks these up, when it awaits or prints a value.
      if (typeof name === "symbol" || name === "then" || name === "toJSON") {
        return undefined;
      }
      const tool = (args) => callTool(name, args, false);
      tool.raw = (args) => callTool(name, args, true);
      return tool;
    },
  });

  // showValue is a replacer for the values that JSON.stringify would write as {}.
  function showValue(key, value) {
    if (value instanceof Error) return String(value);
    if (value instanceof Map) return Object.fromEntries(value);
    if (value instanceof Set) return [...value];
    if (value instanceof Promise) return "[a Promise, which needs await]";
    return value;
  }

  // format returns a string as it is, and any other value as JSON. It keeps one character more than the
  // limit allows, so that the parent notices the cut.
  function format(value, replacer) {
    const shown = showValue("", value);
    const text = typeof shown === "string" ? shown : stringify(shown, replacer) ?? String(shown);
    return text.slice(0, outputBytes + 1);
  }

  let logged = 0;
  function log(...values) {
    if (logged <= outputBytes) {
      const line = values.map((value) => format(value, showValue)).join(" ").slice(0, outputBytes + 1);
      logged += line.length + 1;
      sendLog(line);
    }
  }
  globalThis.console = { log, info: log, warn: log, error: log, debug: log };

  // finish sends the returned value. Each image or audio block in it is sent apart, and leaves its number.
  function finish(returned) {
    for (const { promise, reason } of failed) {
      if (!promise.isAwaited) log("A call that the script did not await has failed:", reason);
    }
    let media = 0;
    function takeMedia(key, value) {
      const isMedia = (value?.type === "image" || value?.type === "audio") &&
        typeof value.data === "string" && typeof value.mimeType === "string";
      if (!isMedia) return showValue(key, value);
      sendMedia(value.type, value.mimeType, value.data);
      return `[${value.type} ${++media}]`;
    }
    sendReturn(returned === undefined ? "" : format(returned, takeMedia));
  }

  // This is freed when the script fails, so that there is memory left to say why.
  let reserve = new ArrayBuffer(64 * 1024);
  function fail(thrown) {
    reserve = null;
    try {
      sendThrow(format(thrown, showValue), String(thrown?.stack));
    } catch {
      sendThrow("a value that can't be shown", "");
    }
  }

  function run(script) {
    script().then(finish).catch(fail);
  }

  Object.defineProperty(globalThis, "talaria", { value: Object.freeze({ run, settle }) });
})
