import grpc from "@grpc/grpc-js";
import { loadSync } from "@grpc/proto-loader";

/** @import { ProtoGrpcType } from "./generated/dungeon.js" */
/** @import { ProtoGrpcType as StatusTypes } from "./generated/status.js" */

// Without `longs`, a 64-bit answer arrives as an object.
const schema = loadSync(["../../proto/dungeon/v1/dungeon.proto", "../status.proto"], {
  longs: Number,
  defaults: true,
});

export const { dungeon, example } = /** @type {ProtoGrpcType & StatusTypes} */ (
  /** @type {unknown} */ (grpc.loadPackageDefinition(schema))
);
