import js from "@eslint/js";
import globals from "globals";

export default [
  { ignores: [".venv*/", "build/"] },
  js.configs.recommended,
  { files: ["sselog/web/static/*.js"], languageOptions: { globals: globals.browser } },
];
