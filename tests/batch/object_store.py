"""A Hadoop file system, objects:, that renames as an object store does: one copy and delete at a time."""

from contextlib import contextmanager

_FAILS_AFTER, _STAYS_DOWN = "objects.failsAfter", "objects.staysDown"
_SOURCE = f"""
import java.io.IOException;
import java.net.URI;
import org.apache.hadoop.fs.*;

public class Objects extends RawLocalFileSystem {{
    public URI getUri() {{ return URI.create("objects:///"); }}
    public String getScheme() {{ return "objects"; }}
    public void setPermission(Path path, org.apache.hadoop.fs.permission.FsPermission permission) {{}}

    public FileStatus getFileStatus(Path path) throws IOException {{
        FileStatus local = super.getFileStatus(path);
        return new FileStatus(local.getLen(), local.isDirectory(), 1, 1 << 25, 0L, local.getPath());
    }}

    public boolean rename(Path source, Path target) throws IOException {{
        if (getFileStatus(source).isDirectory()) {{
            mkdirs(target);
            FileStatus[] children = listStatus(source);
            for (int i = 0; i < children.length; i++) {{
                rename(children[i].getPath(), new Path(target, children[i].getPath().getName()));
            }}
        }} else {{
            step();
            FileUtil.copy(this, source, this, target, false, getConf());
            step();
        }}
        return super.delete(source, true);
    }}

    public boolean delete(Path path, boolean recursive) throws IOException {{
        if (Boolean.getBoolean("{_STAYS_DOWN}")) step();
        return super.delete(path, recursive);
    }}

    private static void step() throws IOException {{
        Integer left = Integer.getInteger("{_FAILS_AFTER}");
        if (left == null) return;
        if (left.intValue() == 0) throw new IOException("503 Slow Down");
        System.setProperty("{_FAILS_AFTER}", String.valueOf(left.intValue() - 1));
    }}
}}
"""


class ObjectStore:
    def __init__(self, spark, scheme="objects"):
        """Compiled by Spark's own compiler, and put in Hadoop's cache, where every later path finds it."""
        self._java = java = spark._jvm
        compiler = java.org.codehaus.janino.SimpleCompiler()
        name = scheme.title()  # py4j tells classes apart by name
        source = _SOURCE.replace('"objects:', f'"{scheme}:').replace('"objects"', f'"{scheme}"')
        compiler.cook(source.replace("Objects", name))
        settings = java.org.apache.hadoop.conf.Configuration()
        settings.setClassLoader(compiler.getClassLoader())
        settings.set(f"fs.{scheme}.impl", name)
        java.org.apache.hadoop.fs.FileSystem.get(java.java.net.URI(f"{scheme}:///"), settings)

    def fail_after(self, steps, stays_down=False):
        """A file's rename is two steps. A store that stays down refuses deletes too, as after a kill."""
        self._java.System.setProperty(_FAILS_AFTER, str(steps))
        self._java.System.setProperty(_STAYS_DOWN, str(stays_down))

    @contextmanager
    def mended_afterwards(self):
        try:
            yield
        finally:
            self._java.System.clearProperty(_FAILS_AFTER)
