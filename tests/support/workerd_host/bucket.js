// Stands behind workerd's real R2 binding: the put, get and delete of its internal protocol, in memory.
const objects = new Map();
const SIZE = "cf-r2-metadata-size";

function describe(name, body = []) {
  const size = objects.get(name).byteLength;
  const metadata = new TextEncoder().encode(
    JSON.stringify({ name, version: "1", size, etag: "0", uploaded: Date.now(), storageClass: "Standard" }),
  );
  return new Response(new Blob([metadata, ...body]), { headers: { [SIZE]: `${metadata.length}` } });
}

export default {
  async fetch(request) {
    if (request.method === "GET") {
      const { object } = JSON.parse(request.headers.get("cf-r2-request"));
      if (objects.has(object)) return describe(object, [objects.get(object)]);
      const error = JSON.stringify({
        version: 1,
        v4code: 10007,
        message: "The specified key does not exist.",
      });
      return new Response(null, { status: 404, headers: { "cf-r2-error": error } });
    }
    const sent = await request.arrayBuffer();
    const split = Number(request.headers.get(SIZE));
    const { method, object } = JSON.parse(new TextDecoder().decode(sent.slice(0, split)));
    if (method === "delete") {
      objects.delete(object);
      return new Response("{}");
    }
    objects.set(object, sent.slice(split));
    return describe(object);
  },
};
