// A policy may import the interface by the version that it was first written for.

export default {
  external: [/^mortise:/],
  transform: { target: "esnext" },
  plugins: [
    {
      name: "mortise-interface",
      /** @type {(source: string, id: string) => string | null} */
      transform: (source, id) =>
        id.includes("node_modules")
          ? null
          : source.replaceAll(/(mortise:plugin\/[a-z-]+)@\d+\.\d+\.\d+/g, "$1@VERSION"),
    },
  ],
};
