"""The user's working copy: snapshots, build products, protected files, patches, git and svn."""
