// A batch that outlives its calls. Every deploy of the server breaks the streams that are open.

import { Readable } from "node:stream";
import { setTimeout as sleep } from "node:timers/promises";
import grpc from "@grpc/grpc-js";
import { isTransient } from "./errors.js";

/** @import { Writable } from "node:stream" */
/** @import { ServiceError } from "@grpc/grpc-js" */
/** @import { BatchItem } from "./generated/dungeon/v1/BatchItem.js" */
/** @import { DungeonServiceClient } from "./generated/dungeon/v1/DungeonService.js" */
/** @import { SolveBatchResponse__Output } from "./generated/dungeon/v1/SolveBatchResponse.js" */

const ITEMS_PER_MESSAGE = 1000;
const CALL_TIMEOUT_MS = 60_000;
const RETRY_FOR_MS = 60_000;

/**
 * Gives one result for each item, in order. Results come in the order of their items, so after a
 * break their count says where to resume.
 * @param {DungeonServiceClient} client
 * @param {BatchItem[]} items
 */
export async function* solveBatch(client, items) {
  let answered = 0;
  let lastAnswerAt = Date.now();
  while (answered < items.length) {
    const first = answered;
    try {
      for await (const result of callOnce(client, items.slice(first))) {
        // Each call counts `index` from 0.
        yield { ...result, index: answered++ };
        lastAnswerAt = Date.now();
      }
    } catch (caught) {
      const error = /** @type {ServiceError} */ (caught);
      // The deadline is for a frozen server. A long job may reach it while all is well.
      const outgrewCall = error.code === grpc.status.DEADLINE_EXCEEDED && answered > first;
      const mayRecover = isTransient(error) && Date.now() - lastAnswerAt <= RETRY_FOR_MS;
      if (!outgrewCall && !mayRecover) throw error;
      console.error(`resuming at item ${answered} after ${error.message}`);
      // A random wait keeps a server's clients from all coming back at once.
      await sleep(500 + 500 * Math.random());
    }
  }
}

/** @param {DungeonServiceClient} client @param {BatchItem[]} items */
async function* callOnce(client, items) {
  const call = client.solveBatch({ deadline: Date.now() + CALL_TIMEOUT_MS });
  // The server stops reading when results pile up, so the pipe writes while the loop reads.
  const requests = Readable.from(messages(items));
  requests.pipe(/** @type {Writable} */ (call));
  try {
    for await (const response of /** @type {AsyncIterable<SolveBatchResponse__Output>} */ (call)) {
      yield* response.results;
    }
  } finally {
    requests.destroy();
    call.cancel();
  }
}

/** @param {BatchItem[]} items */
function* messages(items) {
  for (let first = 0; first < items.length; first += ITEMS_PER_MESSAGE) {
    yield { items: items.slice(first, first + ITEMS_PER_MESSAGE) };
  }
}
