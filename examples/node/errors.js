import grpc from "@grpc/grpc-js";
import { example } from "./schema.js";

const { CANCELLED, INTERNAL, UNAVAILABLE, UNKNOWN } = grpc.status;

/**
 * The reason of a failed call. An error of the network or of a proxy has none.
 * @param {grpc.ServiceError} error
 */
export function reasonOf(error) {
  const [trailer] = error.metadata?.get("grpc-status-details-bin") ?? [];
  if (!Buffer.isBuffer(trailer)) return undefined;
  const { details } = example.Status.deserialize(trailer);
  const info = details.find(({ typeUrl }) => typeUrl.endsWith("/google.rpc.ErrorInfo"));
  return info && example.ErrorInfo.deserialize(info.value).reason;
}

/**
 * Whether a new call may succeed, because the server was away or full, or the connection broke.
 * @param {grpc.ServiceError} error
 */
export function isTransient(error) {
  if (error.code === UNAVAILABLE) return true;
  const reason = reasonOf(error);
  if (reason) return reason === "STALLED";
  return [CANCELLED, INTERNAL, UNKNOWN].includes(error.code);
}
