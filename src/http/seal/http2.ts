import { syncBuiltinESMExports } from "node:module";
import { onDemand } from "../../core/load/on-demand.ts";
import { currentScope, isSealed } from "../../core/scope.ts";
import { addressOf, isTaped, parseUrl } from "../hosts.ts";
import { patch } from "../patch.ts";
import { configOf } from "../route.ts";
import { refuse } from "./sockets.ts";

type Connect = (authority: string | URL, ...rest: unknown[]) => unknown;

/**
 * Refuses `node:http2` sessions to a host of which only some paths pass. The socket guard lets such a connection open,
 * and cannot see the paths that a session asks for.
 */
export function guardHttp2(): true {
  patch(onDemand<{ connect: Connect }>("node:http2")(), "connect", (connect): Connect => {
    return (authority, ...rest) => {
      const [url, scope] = [parseUrl(String(authority)), currentScope()];
      if (url && isSealed() && isTaped(addressOf(url), undefined, configOf(scope))) throw refuse(url.host, scope);
      return connect(authority, ...rest);
    };
  });
  syncBuiltinESMExports();
  return true;
}
