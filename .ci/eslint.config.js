// Paths are relative to the top of the repository, where .ci/javascript runs ESLint.
import js from "@eslint/js";
import globals from "globals";

const FOR_NODE = ["benchmarks/**", ".ci/**"];

export default [
  { ignores: [".venv/", "build/", "dist/", "docs/_build/"] },
  js.configs.recommended,
  { rules: { "max-len": ["error", { code: 100 }] } },
  { ignores: FOR_NODE, languageOptions: { globals: globals.browser } },
  { files: FOR_NODE, languageOptions: { globals: globals.node } },
];
