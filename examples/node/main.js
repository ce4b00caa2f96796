// Solves a bad grid, a good one and then a batch, on the server at DUNGEON_SERVER.

import { readFileSync } from "node:fs";
import grpc from "@grpc/grpc-js";
import { solveBatch } from "./batch.js";
import { reasonOf } from "./errors.js";
import { toGrid } from "./grid.js";
import { dungeon } from "./schema.js";

/** @import { DungeonServiceClient } from "./generated/dungeon/v1/DungeonService.js" */
/** @import { SolveResponse__Output } from "./generated/dungeon/v1/SolveResponse.js" */

/** @param {DungeonServiceClient} client @param {number[][]} rows */
function solve(client, rows) {
  const request = { grid: toGrid(rows), withRoute: true };
  /** @type {Promise<SolveResponse__Output>} */
  const reply = new Promise((resolve, reject) => {
    client.solve(request, { deadline: Date.now() + 5_000 }, (error, response) =>
      response ? resolve(response) : reject(error),
    );
  });
  return reply;
}

/** @param {DungeonServiceClient} client */
async function solveRagged(client) {
  await solve(client, [[1, 2], [3]]).catch((error) => {
    const reason = reasonOf(error);
    if (!reason) throw error;
    console.log(`refused: ${reason}`);
  });
}

/** @param {DungeonServiceClient} client */
async function solveOne(client) {
  const { solution } = await solve(client, [
    [-2, -3, 3],
    [-5, -10, 1],
    [10, 30, -5],
  ]);
  console.log(`health ${solution?.minHealth}, route ${solution?.route?.moves}`);
}

/** @param {DungeonServiceClient} client */
async function solveLevels(client) {
  // Each grid has one room, but for one that has none, to show an item's error.
  const levels = Array.from({ length: 100_000 }, (_, n) => ({
    id: `level-${n}`,
    grid: toGrid(n === 500 ? [] : [[-n]]),
  }));

  let solved = 0;
  let total = 0;
  for await (const { id, solution, error } of solveBatch(client, levels)) {
    if (solution) {
      solved++;
      total += solution.minHealth;
    } else {
      console.log(`${id} failed: ${error?.reason}: ${error?.message}`);
    }
  }
  console.log(`${solved} solved, total health ${total}`);
}

const client = new dungeon.v1.DungeonService(
  process.env.DUNGEON_SERVER ?? "127.0.0.1:50051",
  grpc.credentials.createInsecure(),
  { "grpc.service_config": readFileSync("../service-config.json", "utf8") },
);
try {
  await solveRagged(client);
  await solveOne(client);
  await solveLevels(client);
} finally {
  client.close();
}
