"""A `Project` whose store is in a bucket."""

import polars as pl

from tests.jobs.project import Project, read_cells


class BucketProject(Project):
    def __init__(self, folder, bucket, tail="", prefix="store", **keys):
        self.bucket, self.prefix = bucket, prefix
        super().__init__(folder, tail, **keys)
        self.store = f"{bucket.url}/{prefix}"

    def write_job(self, tail="", **keys):
        super().write_job(tail, **{"store": f"{self.bucket.url}/{self.prefix}/", **keys})

    def list_store(self):
        """The ETag of each of the store's files."""
        return self.bucket.list_etags(f"{self.prefix}/")

    def read_published_tables(self):
        names = [name for name in self.list_store() if name.startswith("counts/")]
        return [pl.read_parquet(self.bucket.get(f"{self.prefix}/{name}")) for name in names]

    def read_published_cells(self):
        return read_cells(pl.concat(self.read_published_tables()))

    def read_store_files(self):
        names = [name for name in self.list_store() if name != "manifests/.probe"]
        return {name: self.bucket.get(f"{self.prefix}/{name}") for name in names}

    def replace_store_files(self, files):
        for name in self.list_store().keys() - files.keys():
            self.bucket.delete(f"{self.prefix}/{name}")
        for name, content in files.items():
            self.bucket.put(f"{self.prefix}/{name}", content)
