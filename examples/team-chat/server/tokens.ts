// Signs and checks tokens. An app with an identity provider would use that one's instead.
import { jwtVerify, SignJWT } from "jose";

/** The session's token stays in a cookie that scripts cannot read. They get a short-lived one for lqrouter. */
const LIFETIMES = { session: "7d", lqrouter: "15m" };

export const sign = (key: Uint8Array, user: string, audience: keyof typeof LIFETIMES) =>
  new SignJWT({ sub: user, aud: audience })
    .setProtectedHeader({ alg: "HS256" })
    .setExpirationTime(LIFETIMES[audience])
    .sign(key);

export const sessionCookie = (token?: string) => `session=${token ?? "; Max-Age=0"}; Path=/; HttpOnly; SameSite=Strict`;

/** Who is signed in, if anyone. */
export async function userIn(key: Uint8Array, cookies = ""): Promise<string | undefined> {
  const token = /(?:^|; )session=([^;]*)/.exec(cookies)?.[1] ?? "";
  const session = await jwtVerify(token, key, { audience: "session" }).catch(() => undefined);
  return session?.payload.sub;
}
