---
# Brings the packages of noderoll_set.version into noderoll_set.folder, and checks them.
- name: Fetch and check one set of packages
  vars:
    noderoll_packages: "{{ noderoll_rpm_names.stdout_lines | map('regex_replace', '$', '-' ~ noderoll_set.version) | list }}"
    # Each minor version has its own repositories, and the host knows only one. A release reaches `latest` before `stable`.
    noderoll_channels: "{{ (upgrade_rpm_mirror | default('https://rpm.rancher.io', true) | trim).rstrip('/') }}/rke2"
    noderoll_repository: >-
      {{ [noderoll_set.version.split('.')[:2] | join('.'), 'centos', noderoll_installed.release.rpartition('.el')[2], noderoll_installed.cpu] | join('/') }}
  block:
    - name: Make an empty folder for the packages
      ansible.builtin.file:
        path: "{{ noderoll_set.folder }}"
        state: "{{ item }}"
        mode: "0700"
      loop: [absent, directory]
      changed_when: false

    # The module dnf can neither add a repository for one call, nor download what is installed.
    - name: Download the packages with dnf
      ansible.builtin.command:
        argv: "{{ ['dnf', '--assumeyes', noderoll_verb] + noderoll_dnf_flags + noderoll_packages }}"
      vars:
        noderoll_verb: "{{ 'reinstall' if noderoll_set.version == noderoll_installed.version else 'install' }}"
        noderoll_dnf_flags:
          - --downloadonly
          - --downloaddir={{ noderoll_set.folder }}
          - --repofrompath=noderoll-stable,{{ noderoll_channels }}/stable/{{ noderoll_repository }}
          - --repofrompath=noderoll-latest,{{ noderoll_channels }}/latest/{{ noderoll_repository }}
          - --setopt=noderoll-*.metadata_expire=0
          - --setopt=*.skip_if_unavailable=true
          - --disableexcludes=all
      changed_when: false
      timeout: 1800
      when: noderoll_source_folder is falsy

    - name: Take the packages from the folder
      ansible.builtin.copy:
        src: "{{ item }}"
        dest: "{{ noderoll_set.folder }}/"
        mode: "0600"
      loop: >-
        {{ query('ansible.builtin.fileglob', noderoll_source_folder ~ '/rke2-*-' ~ noderoll_set.version ~ '-*' ~ noderoll_pattern)
           | select('search', noderoll_packages | map('regex_escape') | join('|')) | list if noderoll_source_folder else [] }}
      vars:
        noderoll_pattern: ".{{ noderoll_installed.release.rpartition('.')[2] }}.{{ noderoll_installed.cpu }}.rpm"
      register: noderoll_copied
      changed_when: false

    - name: Check that the folder had them all
      ansible.builtin.assert:
        that: noderoll_source_folder is falsy or noderoll_copied.results | default([]) | length == noderoll_packages | length
        fail_msg: "upgrade_folder must have one RPM each of {{ noderoll_packages | join(', ') }}. Those of the present version are the way back."
        quiet: true

    - name: Check their checksums and signatures, and that they can be installed
      ansible.builtin.shell:
        cmd: rpm --checksig ./*.rpm && rpm --upgrade --test --oldpackage --replacepkgs ./*.rpm
        chdir: "{{ noderoll_set.folder }}"
      environment:
        LC_ALL: C
      register: noderoll_rpm_check
      changed_when: false

    # rpm takes a package that has no signature at all for a good one.
    - name: Check that they are signed, if the installed one is
      ansible.builtin.assert:
        that: noderoll_installed.signature == '(none)' or noderoll_rpm_check.stdout_lines | reject('search', 'signatures OK') | list is falsy
        fail_msg: "A package of {{ noderoll_set.version }} is not signed."
        quiet: true

    - name: Mark the set as whole
      ansible.builtin.file:
        path: "{{ noderoll_set.folder }}/checked"
        state: touch
        mode: "0600"
      changed_when: false
