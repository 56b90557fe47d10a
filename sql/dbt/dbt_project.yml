# Generated from Fourfold's catalogue by `make generated`: do not edit.
name: fourfold
version: "0.1.0"
config-version: 2
require-dbt-version: ">=1.10.0"
macro-paths: [macros]
