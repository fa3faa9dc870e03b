---
# Check mode fetches and checks the files too, into a folder that it removes again.
- name: Make room for the way back
  ansible.builtin.import_tasks: ../kept/stage.yml

- name: Fetch the release
  check_mode: false
  diff: false
  block:
    - name: Ask whether the program came in a package  # noqa: command-instead-of-module
      ansible.builtin.command:
        argv: [rpm, --query, --file, "{{ noderoll_host.program }}", --queryformat, "%{NAME} %{VERSION} %{RELEASE} %{ARCH} %{RSAHEADER:pgpsig}"]
      environment:
        LC_ALL: C
      register: noderoll_package
      changed_when: false
      # Ansible gives 2 for a host without rpm.
      failed_when: noderoll_package.rc not in [0, 2] and 'not owned by any package' not in noderoll_package.stdout

    - name: Make a folder for it
      ansible.builtin.file:
        path: "{{ noderoll_downloads }}/unpacked"
        state: directory
        mode: "0700"
      changed_when: false

    - name: Fetch it in the form that is installed
      ansible.builtin.include_tasks:
        file: "{{ 'stage_rpms.yml' if noderoll_package.rc == 0 else 'stage_files.yml' }}"

    - name: Bring the images of an air gap
      ansible.builtin.include_tasks: copy_checked.yml
      vars:
        noderoll_names: "{{ noderoll_images }}"
      when: noderoll_images is truthy
