// Talking to facelm. Addresses are relative, so each carries the token that this page's own has.

export class Refused extends Error {
  constructor(status, message) {
    super(message);
    this.status = status;
  }
}

const PATIENCE_MILLISECONDS = 20_000;

export async function ask(address, method = "GET", body = undefined, patience = PATIENCE_MILLISECONDS) {
  const headers = { "Content-Type": "application/json" };
  const response = await fetch(address, { method, headers, body: JSON.stringify(body), signal: AbortSignal.timeout(patience) });
  const answer = await response.json();
  if (!response.ok) throw new Refused(response.status, answer.error);
  return answer;
}

const photos = new Map();
const PHOTOS_KEPT = 6;

// The decoded photo, or null if it cannot be shown.
export function photoOf(number) {
  const known = photos.get(number);
  photos.delete(number);
  photos.set(number, known ?? load(number));
  if (photos.size > PHOTOS_KEPT) photos.delete(photos.keys().next().value);
  return photos.get(number);
}

async function load(number) {
  try {
    const response = await fetch(`records/${number}/photo`, { signal: AbortSignal.timeout(3 * PATIENCE_MILLISECONDS) });
    return await createImageBitmap(await response.blob());
  } catch {
    photos.delete(number);
    return null;
  }
}
